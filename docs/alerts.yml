# Example Prometheus rules for `lockprof watch`. The thresholds are starting points.
groups:
  - name: lockprof
    rules:
      - alert: LockContended
        # Seconds of waiting per second: the number of threads that wait, on average.
        expr: rate(lockprof_lock_wait_seconds_total[5m]) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | printf "%.1f" }} threads of {{ $labels.process }} wait for
            {{ $labels.lock }} on {{ $labels.instance }}

      - alert: LockWaitsOverOneSecond
        expr: >-
          increase(lockprof_wait_duration_seconds_count[5m])
          - ignoring (le) increase(lockprof_wait_duration_seconds_bucket{le="1.073741824"}[5m])
          >= 1
        labels:
          severity: warning
        annotations:
          summary: A {{ $labels.layer }} lock made a thread wait over 1 s on {{ $labels.instance }}

      - alert: Deadlock
        expr: lockprof_deadlocks > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Threads are deadlocked on {{ $labels.instance }}; SIGUSR1 makes lockprof name them

      - alert: LockStuck
        expr: lockprof_longest_stuck_seconds > 60
        labels:
          severity: critical
        annotations:
          summary: >-
            A lock, a reply or a queue on {{ $labels.instance }} has been stuck for a minute;
            SIGUSR1 makes lockprof name it

      - alert: JobsBlocked
        # A service that mostly waits for its database is healthy: raise this, or leave "reply" out.
        expr: rate(lockprof_blocked_seconds_total{kind!="backlog"}[5m]) > 4
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | printf "%.1f" }} threads of {{ $labels.process }} are held up by
            {{ $labels.name }} on {{ $labels.instance }}

      - alert: RequestsUnanswered
        # A long poll looks unanswered, so keep the age above a service's longest.
        expr: lockprof_oldest_request_seconds > 60 and lockprof_unanswered_requests > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A request on {{ $labels.instance }} has had no answer for {{ $value | printf "%.0f" }} s

      - alert: RequestsInBacklog
        expr: lockprof_backlog_requests > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} connections on {{ $labels.instance }} wait to be accepted"

      - alert: LockprofLosesData
        expr: rate(lockprof_lost_wait_seconds_total[5m]) > 0.1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: lockprof on {{ $labels.instance }} needs a narrower target or more --max-entries

      - alert: LockprofCannotRecord
        expr: increase(lockprof_recording_failures_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: lockprof on {{ $labels.instance }} cannot write its recordings; see its log

      - alert: LockprofStalled
        expr: rate(lockprof_traced_seconds_total[5m]) < 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: lockprof on {{ $labels.instance }} answers, but its metrics do not advance
