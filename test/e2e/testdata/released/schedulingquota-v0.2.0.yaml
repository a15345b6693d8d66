# As v0.2.0 stored it, after the Engine job had lost a pod with its node.
apiVersion: lifeboat.dev/v1alpha1
kind: SchedulingQuota
metadata:
  name: every-field
spec:
  discount: AllTerminating
  hard:
    hugepages-2Mi: 1Gi
    limits.memory: 32Gi
    pods: 1
    requests.cpu: 8500m
    requests.nvidia.com/gpu: "2"
  reserveFor: 876000h
  scopeSelector:
    matchExpressions:
    - operator: In
      scopeName: PriorityClass
      values:
      - high
  scopes:
  - NotTerminating
status:
  conditions:
  - lastTransitionTime: "2026-12-29T13:18:16Z"
    message: Pods that are scheduled with TerminatingAwareQuota wait for room in this
      quota
    observedGeneration: 1
    reason: Counted
    status: "True"
    type: Observed
  - lastTransitionTime: "2026-12-29T13:18:16Z"
    message: No ResourceQuota stands in the way of replacement pods
    observedGeneration: 1
    reason: Headroom
    status: "True"
    type: NativeQuotaHeadroom
  - lastTransitionTime: "2026-12-29T13:18:16Z"
    message: No running pod names another scheduler than lifeboat-scheduler
    observedGeneration: 1
    reason: Enforced
    status: "True"
    type: Enforced
  discounted:
    hugepages-2Mi: "0"
    limits.memory: 4Gi
    pods: "1"
    requests.cpu: "1"
    requests.nvidia.com/gpu: "0"
  discountedPodCount: 1
  discountedPods:
  - name: stranded
    node: dead
    reason: NodeDown
  reservations:
  - owner:
      kind: Engine
      name: job
      uid: job
    reserved:
      limits.memory: 4Gi
      pods: "1"
      requests.cpu: "1"
    since: "2026-12-29T13:18:18Z"
    until: "2126-12-05T13:18:18Z"
    usedBefore:
      limits.memory: 4Gi
      pods: "1"
      requests.cpu: "1"
  reserved:
    limits.memory: 4Gi
    pods: "1"
    requests.cpu: "1"
  summary:
    discounted: 'limits.memory: 4Gi, pods: 1, requests.cpu: 1'
    used: 'hugepages-2Mi: 0/1Gi, limits.memory: 0/32Gi, pods: 0/1, requests.cpu: 0/8500m,
      requests.nvidia.com/gpu: 0/2'
  used:
    hugepages-2Mi: "0"
    limits.memory: "0"
    pods: "0"
    requests.cpu: "0"
    requests.nvidia.com/gpu: "0"
  waitingPodCount: 1
