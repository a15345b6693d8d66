# A node that was shut down gracefully, as v0.2.0 annotated it, and its Lease.
# The cloud's taint comes before Kubernetes' own, so only the annotation shows that it is newer than the Lease.
apiVersion: v1
kind: Node
metadata:
  annotations:
    lifeboat.dev/fence-record: '{"node.cloudprovider.kubernetes.io/shutdown":"2026-01-01T13:18:15.611799Z"}'
    node.alpha.kubernetes.io/ttl: "0"
    volumes.kubernetes.io/controller-managed-attach-detach: "true"
  labels:
    beta.kubernetes.io/os: linux
    kubernetes.io/hostname: shut-down
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: w3
  name: shut-down
spec:
  taints:
  - effect: NoSchedule
    key: node.cloudprovider.kubernetes.io/shutdown
  - effect: NoExecute
    key: node.kubernetes.io/unreachable
    timeAdded: "2026-01-01T13:18:24Z"
  - effect: NoSchedule
    key: node.kubernetes.io/unreachable
    timeAdded: "2026-01-01T13:18:24Z"
status:
  allocatable:
    cpu: "32"
    memory: 128Gi
    pods: "500"
  capacity:
    cpu: "32"
    memory: 128Gi
    pods: "500"
  conditions:
  - lastHeartbeatTime: "2026-01-01T13:18:15Z"
    lastTransitionTime: "2026-01-01T13:18:24Z"
    message: Kubelet stopped posting node status.
    reason: NodeStatusUnknown
    status: Unknown
    type: MemoryPressure
  - lastHeartbeatTime: "2026-01-01T13:18:15Z"
    lastTransitionTime: "2026-01-01T13:18:24Z"
    message: Kubelet stopped posting node status.
    reason: NodeStatusUnknown
    status: Unknown
    type: DiskPressure
  - lastHeartbeatTime: "2026-01-01T13:18:15Z"
    lastTransitionTime: "2026-01-01T13:18:24Z"
    message: Kubelet stopped posting node status.
    reason: NodeStatusUnknown
    status: Unknown
    type: PIDPressure
  - lastHeartbeatTime: "2026-01-01T13:18:15Z"
    lastTransitionTime: "2026-01-01T13:18:24Z"
    message: Kubelet stopped posting node status.
    reason: NodeStatusUnknown
    status: Unknown
    type: Ready
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: shut-down
  namespace: kube-node-lease
spec:
  holderIdentity: shut-down
  leaseDurationSeconds: 6
  renewTime: "2026-01-01T13:18:15.611799Z"
