fastRecovery:
  enabled: true
deschedulerPolicy:
  profiles:
    - name: mine
      pluginConfig:
        - name: DefaultEvictor
          args: {podProtections: {defaultDisabled: [PodsWithLocalStorage]}}
        - name: RemovePodsFromNotReadyNodes
          args: {namespaces: {exclude: [bank]}}
      plugins:
        deschedule:
          enabled: [RemovePodsFromNotReadyNodes]
