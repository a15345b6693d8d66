# Replaces Flink's TaskManagers and Spark's executors within seconds of their node's
# death, and a JobManager once its node is down. All other pods keep their timers.
fastRecovery:
  enabled: true
  workloads: [Flink, Spark]
