rule_files: [Deployment.rules]
tests:
  - name: the leader fails over, and later both replicas go
    interval: 1m
    input_series:
      - {series: 'lifeboat_silent_nodes{pod="a"}', values: 0x5 stale}
      - {series: 'lifeboat_silent_nodes{pod="b"}', values: _x7 0x10 stale}
    alert_rule_test:
      - {alertname: LifeboatSchedulerDown, eval_time: 12m}
      - {alertname: LifeboatSchedulerDown, eval_time: 22m}
      - alertname: LifeboatSchedulerDown
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No lifeboat-scheduler replica is leading.
              description: Pods that name this scheduler stay Pending. Run `kubectl lifeboat check`.

  - name: pods wait for one quota of two
    interval: 1m
    input_series:
      - {series: 'lifeboat_quota_waiting_pods{namespace="flink", quota="strict"}', values: 2x40}
      - {series: 'lifeboat_quota_waiting_pods{namespace="spark", quota="roomy"}', values: 0x40}
    alert_rule_test:
      - {alertname: LifeboatPodsWaitingForQuota, eval_time: 29m}
      - alertname: LifeboatPodsWaitingForQuota
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, namespace: flink, quota: strict}
            exp_annotations:
              summary: Pods are waiting for the SchedulingQuota flink/strict.
              description: Run `kubectl lifeboat quota -n flink` to see what uses it.
