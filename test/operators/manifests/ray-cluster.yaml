# KubeRay replaces a lost worker, and leaves the head running.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ray
spec:
  rayVersion: 2.52.0
  headGroupSpec:
    rayStartParams: {} # Kueue's webhook makes a RayCluster without it invalid.
    template:
      spec:
        containers:
          - name: head
            image: rayproject/ray:2.52.0
            resources:
              requests: {cpu: "1"}
  workerGroupSpecs:
    - groupName: workers
      replicas: 1
      minReplicas: 1
      maxReplicas: 1
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: rayproject/ray:2.52.0
              resources:
                requests: {cpu: "1"}
