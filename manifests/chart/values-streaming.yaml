# Recovers Flink TaskManagers and Spark executors as soon as their node is silent,
# about 35 s before Kubernetes calls it down. Both engines shut out a worker that
# they have given up on, so there is nothing to gain by waiting. JobManagers go
# once their node is down. Spark's drivers and all other pods keep the usual timers.
#
# unansweredAfter is the one dial: an outage that is 2 s shorter costs no pod.
# cluster-autoscaler keeps a taint with that key's prefix out of its node templates.
#
# A node that reports Ready=False and still renews its Lease probably runs its
# containers, so its pods get liveEvictAfter.

# silentAfter needs a descheduler that keeps running.
kind: Deployment

# A pod in the scope of two profiles goes when the first finds it due, so to spare
# some pods, narrow every profile that matches them.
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
                component: taskmanager
              matchExpressions:
                - {key: type, operator: In, values: [flink-native-kubernetes, flink-standalone-kubernetes]}
            unansweredAfter: 10s
            silentAfter: 15s
            silentTaintKey: status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent
            waitForTaint: false
            evictAfter: 0s
            liveEvictAfter: 5m
            resetAfter: 1m
            forceRemoveAfter: 0s
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
    # A false alarm would cost more here, and without high availability it would lose the job.
    - name: flink-jobmanager
      pluginConfig:
        - name: DefaultEvictor
          args:
            podProtections:
              defaultDisabled: [PodsWithLocalStorage]
        - name: RemovePodsFromNotReadyNodes
          args:
            labelSelector:
              matchLabels:
                component: jobmanager
              matchExpressions:
                - {key: type, operator: In, values: [flink-native-kubernetes, flink-standalone-kubernetes]}
            waitForTaint: false
            evictAfter: 0s
            liveEvictAfter: 5m
            resetAfter: 1m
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
            unansweredAfter: 10s
            silentAfter: 15s
            silentTaintKey: status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent
            waitForTaint: false
            evictAfter: 0s
            liveEvictAfter: 5m
            resetAfter: 1m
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
            resetAfter: 1m
            forgetAfter: 24h # Nodes that nobody has deleted must not hold the brake for ever.
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
