# Room for the driver and two executors, and none to spare.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: spark
spec:
  hard:
    requests.cpu: "3"
