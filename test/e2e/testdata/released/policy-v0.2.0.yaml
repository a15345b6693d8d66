apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
nodeSelector: pool!=edge
maxNoOfPodsToEvictTotal: 100
profiles:
  - name: every-argument
    pluginConfig:
      - name: RemovePodsFromNotReadyNodes
        args:
          evictAfter: 90s
          liveEvictAfter: 5m
          waitForTaint: false
          silentAfter: 15s
          forceRemoveAfter: 0s
          forceRemove: All
          replaceableOwners: [ReplicaSet.apps, Pod]
          extraReplaceableOwners: [RayCluster.ray.io]
          maxNotReadyNodes: 3
          cooldown: 1m
          forgetAfter: 24h
          fencedTaints: [example.com/powered-off]
          taintOutOfService: true
          removeFinalizers: [example.com/backup]
          nodeSelector: pool=streaming
          namespaces: {include: [flink]}
          namespaceLabelSelector: {matchLabels: {team: streaming}}
          labelSelector: {matchExpressions: [{key: component, operator: In, values: [taskmanager]}]}
    plugins:
      deschedule:
        enabled: [RemovePodsFromNotReadyNodes]
