# What the chart of v0.2.0 grants the descheduler with kind: Deployment, with its default or its streaming values.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lifeboat-descheduler
  namespace: "lifeboat-system"
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lifeboat-descheduler
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
rules:
  # The patch puts Lifeboat's own taints and annotation on, and takes them off.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  # To tell whether a pod is exclusive, or has opted in or out.
  - apiGroups: [""]
    resources: [namespaces, persistentvolumeclaims]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list]
  # To read the namespaces of a node's pods in one request, just before they are removed.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # To see a pod's quota released before its owner is woken.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  # To name the budget that refuses an eviction.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  # To wake when a node, one of its pods, or something that keeps such a pod changes.
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims]
    verbs: [watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceslices]
    verbs: [watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lifeboat-descheduler
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lifeboat-descheduler
subjects:
  - kind: ServiceAccount
    name: lifeboat-descheduler
    namespace: "lifeboat-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-descheduler
  namespace: kube-node-lease
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lifeboat-descheduler
  namespace: "lifeboat-system"
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [lifeboat-descheduler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-descheduler
  namespace: "kube-node-lease"
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-descheduler
subjects:
  - kind: ServiceAccount
    name: lifeboat-descheduler
    namespace: "lifeboat-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lifeboat-descheduler
  namespace: "lifeboat-system"
  labels:
    app.kubernetes.io/name: lifeboat
    app.kubernetes.io/instance: "lifeboat"
    app.kubernetes.io/component: descheduler
    app.kubernetes.io/version: "v0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: lifeboat-descheduler
subjects:
  - kind: ServiceAccount
    name: lifeboat-descheduler
    namespace: "lifeboat-system"
