groups:
  - name: runslot
    rules:
      - alert: RunslotNodeFaulty
        expr: runslot_node_healthy == 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} takes no containers. Run `runslot doctor` there."
      - alert: RunslotNodeFaultyForPlainJobs
        expr: runslot_node_healthy_for_plain_jobs == 0
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} takes no plain jobs. Run `runslot doctor` there."
      # Make it longer than a drain and your benchmark take together.
      - alert: RunslotNodeStaysClosed
        expr: runslot_node_open == 0
        for: 12h
        annotations:
          summary: "{{ $labels.instance }} has started no job for 12 hours. `runslot status` says why."
      - alert: RunslotJobsFindNoRoom
        expr: runslot_overflow_containers > 0
        for: 30m
        annotations:
          summary: "{{ $labels.instance }} runs more jobs than it has CPUs for. Offer fewer to the scheduler."
      - alert: RunslotRecordsWaiting
        expr: runslot_records_waiting > 0
        for: 15m
        annotations:
          summary: "The ledger of {{ $labels.instance }} takes no records. Check its disk."
      - alert: RunslotLedgerUnreadable
        expr: runslot_ledger_readable == 0
        for: 15m
        annotations:
          summary: "The ledger of {{ $labels.instance }} cannot be read. Run `runslot doctor` there."
      - alert: RunslotLedgerWasDamaged
        expr: runslot_corrupt_ledgers > 0
        annotations:
          summary: "A damaged ledger of {{ $labels.instance }} has been set aside. Run `runslot doctor` there."
      - alert: RunslotMetricsStale
        expr: time() - runslot_metrics_time_seconds > 600
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} has stopped writing its metrics. Check runslot-metrics.timer."
      - alert: RunslotGpuIdle
        expr: runslot_running_gpu_idle_seconds > 3600
        annotations:
          summary: "A job on {{ $labels.instance }} has left a GPU idle for an hour. `runslot status` names it."
      - record: runslot:score_hours:1d
        expr: sum(increase(runslot_delivered_score_seconds_total[1d])) / 3600
      - record: runslot:gpu_hours:1d
        expr: sum(increase(runslot_gpu_seconds_total[1d])) / 3600
      - record: runslot:kwh:1d
        expr: sum(increase(runslot_joules_total[1d])) / 3600000
      - record: runslot:cpu_efficiency:1d
        expr: sum(increase(runslot_granted_runs_cpu_seconds_total[1d])) / sum(increase(runslot_granted_cpu_seconds_total[1d]))
