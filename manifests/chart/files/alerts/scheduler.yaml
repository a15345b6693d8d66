- name: lifeboat-scheduler
  rules:
    # Only the leader reports this gauge, so a standby that is merely up does not hide the fault.
    - alert: LifeboatSchedulerDown
      expr: absent(lifeboat_silent_nodes)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No lifeboat-scheduler replica is leading.
        description: Pods that name this scheduler stay Pending. Run `kubectl lifeboat check`.
    - alert: LifeboatPodsWaitingForQuota
      expr: max by (namespace, quota) (lifeboat_quota_waiting_pods) > 0
      for: 30m
      labels:
        severity: info
      annotations:
        summary: Pods are waiting for the SchedulingQuota {{ $labels.namespace }}/{{ $labels.quota }}.
        description: Run `kubectl lifeboat quota -n {{ $labels.namespace }}` to see what uses it.
