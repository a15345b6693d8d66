fastRecovery:
  enabled: true
