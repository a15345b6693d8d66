apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata: {name: strict}
spec:
  hard: {requests.cpu: 8, pods: 4}
  discount: AllTerminating
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: ceiling}
spec:
  hard: {cpu: 12, limits.memory: 64Gi}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: counts}
spec:
  hard: {count/pods: 100}
