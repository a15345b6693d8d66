apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata:
  name: every-field
spec:
  hard:
    pods: 8
    requests.cpu: 8500m
    limits.memory: 32Gi
    hugepages-2Mi: 1Gi
    requests.nvidia.com/gpu: "2"
  scopes: [NotTerminating]
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [high]}
  discount: AllTerminating
