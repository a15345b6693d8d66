# Add to config.yaml, to give up on a silent TaskManager when Lifeboat's
# scheduler stops charging for it. Flink's defaults are 10s and 50s.
heartbeat.interval: 3s
heartbeat.timeout: 15s
