apiVersion: v1
kind: ResourceQuota
metadata:
  name: team
  labels:
    cost-centre: "4711"
    audited: "yes"
spec:
  hard:
    requests.cpu: 0.5
    requests.memory: 1.5Gi
    limits.cpu: "3"
    limits.memory: 4G
    requests.nvidia.com/gpu: 1
    limits.nvidia.com/gpu: 1
    requests.amd.com/gpu: 0
    pods: 5
    count/pods: 12
    requests.storage: 200Gi
    fast.storageclass.storage.k8s.io/requests.storage: 50Gi
    services.loadbalancers: 0
    count/jobs.batch: 20
