# When one pod of a group is lost, LeaderWorkerSet starts the whole group again.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serving
spec:
  replicas: 1
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart
    workerTemplate:
      spec:
        containers:
          - name: server
            image: registry.k8s.io/pause:3.10
            resources:
              requests: {cpu: "1"}
