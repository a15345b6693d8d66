deschedulerPolicy:
  profiles:
    - name: workers
      pluginConfig:
        - name: RemovePodsFromNotReadyNodes
          args: {preset: Fast, workloads: [Spark]}
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
