# Room for the JobManager and two TaskManagers, and none to spare.
apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata:
  name: flink
spec:
  hard:
    requests.cpu: "3"
