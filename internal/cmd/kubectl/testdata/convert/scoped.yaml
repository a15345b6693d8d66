apiVersion: v1
kind: ResourceQuota
metadata: {name: batch}
spec:
  hard: {limits.cpu: 16, limits.memory: 64Gi}
  scopes: [Terminating, NotBestEffort]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: best-effort}
spec:
  hard: {pods: 3, requests.example.com/dongle: 1}
  scopes: [BestEffort]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: high-priority}
spec:
  hard: {cpu: 6, memory: 12Gi, pods: 4}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [streaming, urgent]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: no-cross-namespace}
spec:
  hard: {pods: 0}
  scopeSelector:
    matchExpressions:
      - {scopeName: CrossNamespacePodAffinity, operator: Exists}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: repeated-scope}
spec:
  hard: {pods: 9}
  scopes: [NotTerminating, NotTerminating]
  scopeSelector: {matchExpressions: []}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: fast-volumes}
spec:
  hard: {requests.storage: 30Gi}
  scopeSelector:
    matchExpressions:
      - {scopeName: VolumeAttributesClass, operator: In, values: [fast]}
