# Flink's config.yaml: two TaskManagers of one CPU, and a job that checkpoints.
parallelism.default: 2
taskmanager.numberOfTaskSlots: 1
taskmanager.memory.process.size: 1g
kubernetes.taskmanager.cpu.amount: 1
execution.checkpointing.interval: 10s
