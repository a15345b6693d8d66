---
# A document with nothing but a comment.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: aliases}
spec:
  hard: {cpu: 2, requests.cpu: 10}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: annotated
  annotations:
    note: "red \e[31m, reversed \u202e, deleted \x7f, next \N \L \U000e0041 größe\n---\nkind: Secret\n"
spec:
  hard: {requests.ephemeral-storage: 1e9}
---
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: devices}
    spec:
      hard: {hugepages-2Mi: 512Mi, requests.deviceclass.resource.kubernetes.io/gpu.example.com: 2}
  - apiVersion: v1
    kind: LimitRange
    metadata: {name: defaults}
    spec: {limits: []}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: objects}
    spec:
      hard: {configmaps: 30, secrets: 30}
  - apiVersion: v1
    kind: ResourceQuota
    metadata: {name: pod-objects}
    spec:
      hard: {count/pods: 25}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: unlimited}
---
