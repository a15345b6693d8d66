apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: cautious
    pluginConfig:
      - name: RemovePodsFromNotReadyNodes
        args:
          maxNotReadyNodes: 1
    plugins:
      deschedule:
        enabled: [RemovePodsFromNotReadyNodes]
