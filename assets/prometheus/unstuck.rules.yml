# Sample alert rules. They assume a scrape job named "unstuck".
groups:
  - name: unstuck
    rules:
      - alert: UnstuckEngineDown
        expr: up{job="unstuck"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No engine answers on {{ $labels.instance }}: no reminder fires and no limit is enforced"

      - alert: UnstuckKillFailed
        expr: unstuck_session_stuck{reason="unkillable"} == 1
        labels: { severity: critical }
        annotations:
          summary: "The run of {{ $labels.session }} on {{ $labels.source }} is still there after KILL"

      - alert: UnstuckSessionStuck
        expr: unstuck_session_stuck{reason!="unkillable"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.session }} on {{ $labels.source }} is stuck: {{ $labels.reason }}"

      - alert: UnstuckReminderSkipping
        expr: unstuck_reminder_skip_streak >= 3 unless unstuck_reminder_paused == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.reminder }} on {{ $labels.source }} skipped {{ $value }} fires in a row"

      - alert: UnstuckReminderFailing
        expr: unstuck_reminder_failure_streak > 0 unless unstuck_reminder_paused == 1
        labels: { severity: warning }
        annotations:
          summary: "The last {{ $value }} runs of {{ $labels.reminder }} on {{ $labels.source }} did not succeed"

      - alert: UnstuckReminderOverdue
        expr: unstuck_reminder_overdue == 1 unless unstuck_reminder_paused == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.reminder }} on {{ $labels.source }} is past its time"

      - alert: UnstuckLockPastMaxHold
        expr: unstuck_lock_age_seconds > unstuck_lock_max_hold_seconds
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.lock }} on {{ $labels.source }} has been held for {{ $value | humanizeDuration }}"

      - alert: UnstuckBacklogUnwatched
        expr: unstuck_inbox_backlog{watcher="missing"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} messages wait for {{ $labels.session }} on {{ $labels.source }}, which has no watcher"

      - alert: UnstuckSourceDown
        expr: unstuck_source_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} can't be read"

      - alert: UnstuckGatewayFailed
        expr: unstuck_source_outage == 1
        labels: { severity: critical }
        annotations:
          summary: "The gateway of {{ $labels.source }} is down or wedged"
