# Example alerts. What to do about each is in docs/operation.md.
groups:
  - name: colosight
    rules:
      - alert: ColosightDown
        expr: up{job="colosight"} == 0 or colosight_database_up == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: Colosight or its database doesn't answer.}
      - alert: ColosightNoWorker
        expr: colosight_queue_workers == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "No worker serves the {{ $labels.queue }} queue."}
      - alert: ColosightStalled
        expr: colosight_queue_stalled == 1 or colosight_report_overdue_seconds > 300
        for: 5m
        labels: {severity: page}
        annotations: {summary: Work is waiting and isn't getting done.}
      - alert: ColosightDestinationAway
        expr: colosight_destination_oldest_seconds > 900
        labels: {severity: page}
        annotations: {summary: "A report has waited 15 minutes for {{ $labels.destination }}."}
      - alert: ColosightDestinationRefuses
        expr: delta(colosight_destination_refused[1h]) > 0
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.destination }} refused results."}
      - alert: ColosightStudiesNeedAPerson
        expr: colosight_studies{state=~"held|failed"} > 0
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Studies are {{ $labels.state }}, and have no report."}
      - alert: ColosightCapturesFail
        expr: delta(colosight_captures{status="failed"}[1h]) > 5
        labels: {severity: ticket}
        annotations: {summary: Captures can't be analysed.}
      - alert: ColosightDiskFills
        expr: colosight_disk_free_bytes < 0.1 * colosight_disk_total_bytes
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: The spool's volume is nine tenths full.}
      - alert: ColosightNoBackup
        expr: time() - colosight_backup_timestamp_seconds > 2 * 86400
        for: 1h
        labels: {severity: ticket}
        annotations: {summary: There has been no backup for two days.}
