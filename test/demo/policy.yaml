# The descheduler looks after one job only, so that the others can be compared with it.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: flink
    pluginConfig:
      - name: DefaultEvictor
        args:
          podProtections:
            defaultDisabled: [PodsWithLocalStorage]
      - name: RemovePodsFromNotReadyNodes
        args:
          namespaces:
            include: [descheduler]
          unansweredAfter: 3s
          silentTaintKey: status-taint.cluster-autoscaler.kubernetes.io/lifeboat-silent
          waitForTaint: false
          evictAfter: 0s
          forceRemoveAfter: 0s
    plugins:
      deschedule:
        enabled: [RemovePodsFromNotReadyNodes]
