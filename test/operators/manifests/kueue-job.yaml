# This Job replaces a pod only once that pod has failed, which a dead node never reports.
apiVersion: batch/v1
kind: Job
metadata:
  name: batch
  labels:
    kueue.x-k8s.io/queue-name: team
spec:
  parallelism: 2
  completions: 2
  podReplacementPolicy: Failed
  template:
    metadata:
      labels:
        lifeboat.dev/recovery: fast
      annotations:
        kueue.x-k8s.io/safe-to-forcefully-delete: "true" # The pod may run twice for a while.
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "1"}
