# The policy that the chart of v0.2.0 installs with its streaming values.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
- name: flink
  pluginConfig:
  - args:
      podProtections:
        defaultDisabled:
        - PodsWithLocalStorage
    name: DefaultEvictor
  - args:
      evictAfter: 0s
      forceRemoveAfter: 0s
      labelSelector:
        matchExpressions:
        - key: type
          operator: In
          values:
          - flink-native-kubernetes
          - flink-standalone-kubernetes
        matchLabels:
          component: taskmanager
      liveEvictAfter: 5m
      silentAfter: 15s
      waitForTaint: false
    name: RemovePodsFromNotReadyNodes
  plugins:
    deschedule:
      enabled:
      - RemovePodsFromNotReadyNodes
- name: flink-jobmanager
  pluginConfig:
  - args:
      podProtections:
        defaultDisabled:
        - PodsWithLocalStorage
    name: DefaultEvictor
  - args:
      evictAfter: 0s
      forceRemoveAfter: 0s
      labelSelector:
        matchExpressions:
        - key: type
          operator: In
          values:
          - flink-native-kubernetes
          - flink-standalone-kubernetes
        matchLabels:
          component: jobmanager
      liveEvictAfter: 5m
      waitForTaint: false
    name: RemovePodsFromNotReadyNodes
  plugins:
    deschedule:
      enabled:
      - RemovePodsFromNotReadyNodes
- name: spark
  pluginConfig:
  - args:
      podProtections:
        defaultDisabled:
        - PodsWithLocalStorage
    name: DefaultEvictor
  - args:
      evictAfter: 0s
      forceRemoveAfter: 0s
      labelSelector:
        matchLabels:
          spark-role: executor
      liveEvictAfter: 5m
      silentAfter: 15s
      waitForTaint: false
    name: RemovePodsFromNotReadyNodes
  plugins:
    deschedule:
      enabled:
      - RemovePodsFromNotReadyNodes
- name: lost-nodes
  pluginConfig:
  - args:
      podProtections:
        defaultDisabled:
        - PodsWithLocalStorage
    name: DefaultEvictor
  - args:
      evictAfter: 5m
      forceRemove: Replaceable
      forceRemoveAfter: 1m
      forgetAfter: 24h
    name: RemovePodsFromNotReadyNodes
  plugins:
    deschedule:
      enabled:
      - RemovePodsFromNotReadyNodes
