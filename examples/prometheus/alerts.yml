groups:
  - name: runslot
    rules:
      - alert: RunslotNodeFaulty
        expr: runslot_node_healthy == 0
        for: 5m
      - alert: RunslotRecordsWaiting
        expr: runslot_records_waiting > 0
        for: 15m
      - record: runslot:cpu_efficiency:1d
        expr: sum(increase(runslot_cpu_seconds_total[1d])) / sum(increase(runslot_granted_cpu_seconds_total[1d]))
