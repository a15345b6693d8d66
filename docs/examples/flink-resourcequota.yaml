# Room for the JobManager and two TaskManagers, and none to spare.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: flink
spec:
  hard:
    requests.cpu: "3"
