# Alert rules for the metrics of seawallprom. List this file under rule_files.
# Each alert fires once for a job and Pipeline, however many instances there are.
groups:
  - name: seawall
    rules:
      # Calls must be refused or waiting, so that a breaker which holds up nobody pages nobody.
      - alert: SeawallBreakerOpen
        expr: |
          count by (job, pipeline) (
            seawall_breaker_state{state=~"open|half_open"} == 1
            and ignoring (state, reason)
            (rate(seawall_refusals_total{reason="breaker"}[5m]) > 0 or seawall_waiting > 0)
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The breaker of {{ $labels.pipeline }} is stopping calls on {{ $value }} instance(s).'
          description: The dependency is failing its probes. The breaker closes by itself once it recovers.

      - alert: SeawallBreakerFlapping
        expr: max by (job, pipeline) (increase(seawall_breaker_trips_total[15m])) >= 5
        labels: {severity: warning}
        annotations:
          summary: 'The breaker of {{ $labels.pipeline }} keeps opening and closing.'
          description: The dependency passes a probe but fails under load. Raise breaker.probes, or lower bulkhead.max_concurrent.

      # A call that the budget stopped counts as refused, but it had failed first.
      - alert: SeawallCallsFailing
        expr: |
          (
            sum by (job, pipeline) (rate(seawall_calls_total{outcome=~"failed|timed_out|expired"}[5m]))
            + sum by (job, pipeline) (rate(seawall_refusals_total{reason="budget"}[5m]))
          ) / sum by (job, pipeline) (rate(seawall_calls_total[5m])) > 0.05
          # A call that panics never returns, so only its attempt is counted.
          or sum by (job, pipeline) (rate(seawall_attempts_total{outcome="panicked"}[5m]))
            / sum by (job, pipeline) (rate(seawall_attempts_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of calls through {{ $labels.pipeline }} fail.'
          description: These failures outlasted any retries. The outcome label of seawall_attempts_total tells errors from timeouts and panics.

      - alert: SeawallRetryBudgetSpent
        expr: sum by (job, pipeline) (rate(seawall_refusals_total{reason="budget"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.pipeline }} wants more retries than its budget allows.'
          description: The budget is holding back a retry storm. Look at the dependency before you raise retry.budget.

      - alert: SeawallSheddingLoad
        expr: |
          sum by (job, pipeline, reason) (rate(seawall_refusals_total{reason=~"bulkhead|rate_limit|gate"}[5m]))
          / ignoring (reason) group_left
          sum by (job, pipeline) (rate(seawall_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.reason }} of {{ $labels.pipeline }} refuses {{ $value | humanizePercentage }} of calls.'
          description: Traffic rose or the dependency slowed. Raise the limit only if the dependency has room.

      - alert: SeawallServingFallbacks
        expr: |
          sum by (job, pipeline) (rate(seawall_degraded_answers_total[5m]))
          / sum by (job, pipeline) (rate(seawall_calls_total[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanizePercentage }} of answers from {{ $labels.pipeline }} come from a fallback.'
          description: Callers see no error, so this outage may show nowhere else.

      # An adaptive timeout sits at 1.5 times p99, which is below this threshold.
      - alert: SeawallTimeoutNearLatency
        expr: |
          max by (job, pipeline) (
            seawall_recent_latency_seconds{percentile="99"}
            / ignoring (percentile)
            (seawall_attempt_timeout_seconds or seawall_total_timeout_seconds)
          ) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'The p99 latency of {{ $labels.pipeline }} is {{ $value | humanizePercentage }} of its timeout.'
          description: Ordinary slow calls are about to time out. Raise timeout.attempt to 1.5 times p99.

      - alert: SeawallLeftSwitchedOff
        expr: count by (job, pipeline) (seawall_disabled == 1 or ignoring (state) seawall_breaker_state{state="forced_open"} == 1)
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.pipeline }} has been switched off for an hour.'
          description: It stays off until Pipeline.Enable, or Breaker.Reset for a breaker that was forced open.

      - alert: SeawallFleetOutOfTouch
        expr: count by (job) (seawall_fleet_in_touch == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} instance(s) of {{ $labels.job }} are out of touch with their fleet.'
          description: Calls go on, and each of these instances decides alone. Check the store that the fleet shares.
