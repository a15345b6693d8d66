apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: quick
    pluginConfig:
      - name: RemovePodsFromNotReadyNodes
        args: {unansweredAfter: 10s, waitForTaint: false, evictAfter: 0s, liveEvictAfter: 5m, forceRemoveAfter: 0s, nodeSelector: pool=fast}
    plugins:
      deschedule:
        enabled: [RemovePodsFromNotReadyNodes]
