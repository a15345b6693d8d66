# Recovers Flink TaskManagers and Spark executors as soon as their node is down.
# Both engines shut out a worker they have given up on, so there is nothing to
# gain by waiting. JobManagers, drivers and all other pods keep the usual timers.

# A CronJob would add up to a minute.
kind: Deployment

# A label selector cannot say "or", hence a profile for each engine. A pod in
# the scope of two profiles goes when the first finds it due, so to spare some
# pods, narrow every profile that matches them.
deschedulerPolicy:
  profiles:
    - name: flink
      pluginConfig:
        - name: DefaultEvictor
          args:
            podProtections:
              defaultDisabled: [PodsWithLocalStorage]
        - name: RemovePodsFromNotReadyNodes
          args:
            labelSelector:
              matchLabels:
                type: flink-native-kubernetes
                component: taskmanager
            evictAfter: 0s
            forceRemoveAfter: 0s
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
    - name: spark
      pluginConfig:
        - name: DefaultEvictor
          args:
            podProtections:
              defaultDisabled: [PodsWithLocalStorage]
        - name: RemovePodsFromNotReadyNodes
          args:
            labelSelector:
              matchLabels:
                spark-role: executor
            evictAfter: 0s
            forceRemoveAfter: 0s
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
    - name: lost-nodes
      pluginConfig:
        - name: DefaultEvictor
          args:
            podProtections:
              defaultDisabled: [PodsWithLocalStorage]
        - name: RemovePodsFromNotReadyNodes
          args:
            evictAfter: 5m
            forceRemoveAfter: 1m
            forceRemove: Replaceable
            forgetAfter: 24h # Nodes that nobody has deleted must not hold the brake for ever.
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
