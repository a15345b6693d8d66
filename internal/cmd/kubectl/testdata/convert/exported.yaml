apiVersion: v1
items:
- apiVersion: v1
  kind: ResourceQuota
  metadata:
    annotations:
      kubectl.kubernetes.io/last-applied-configuration: |
        {"apiVersion":"v1","kind":"ResourceQuota","metadata":{"name":"compute","namespace":"shop"},"spec":{"hard":{"requests.cpu":"8"}}}
      owner: payments
    creationTimestamp: "2030-01-01T11:00:00Z"
    managedFields:
    - apiVersion: v1
      fieldsType: FieldsV1
      fieldsV1:
        f:spec: {}
      manager: kubectl
      operation: Update
    name: compute
    namespace: shop
    ownerReferences:
    - apiVersion: example.com/v1
      controller: true
      kind: Tenant
      name: "shop\e[2J"
      uid: 0b1c2d3e-0000-4000-8000-000000000001
    resourceVersion: "812"
    uid: 0b1c2d3e-0000-4000-8000-000000000002
  spec:
    hard:
      requests.cpu: "8"
  status:
    hard:
      requests.cpu: "8"
    used:
      requests.cpu: "8"
kind: List
metadata:
  resourceVersion: ""
