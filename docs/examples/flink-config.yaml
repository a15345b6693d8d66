# Flink's config.yaml: two TaskManagers of one CPU, and a job that checkpoints.
parallelism.default: 2
taskmanager.numberOfTaskSlots: 1
taskmanager.memory.process.size: 1g
kubernetes.taskmanager.cpu.amount: 1
execution.checkpointing.interval: 10s
# By default Flink waits half as long again after each failure within an hour, up
# to a minute, and asks for no TaskManager meanwhile.
restart-strategy.exponential-delay.max-backoff: 1s
