rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: a breaker that probes in vain fires, and an idle or recovered one does not
    interval: 1m
    input_series:
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="billing", state="open"}', values: 1 0 1 0 1 0}
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="billing", state="half_open"}', values: 0 1 0 1 0 1}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="billing", reason="breaker"}', values: 0+60x5}
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="idle", state="half_open"}', values: 1x5}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="idle", reason="breaker"}', values: 9x5}
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="recovered", state="open"}', values: 1 1 0 0 0 0}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="recovered", reason="breaker"}', values: 0 60 60 60 60 60}
    alert_rule_test:
      - {alertname: SeawallBreakerOpen, eval_time: 2m}
      - alertname: SeawallBreakerOpen
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: critical}
            exp_annotations:
              summary: The breaker of billing is stopping calls on 1 instance(s).
              description: The dependency is failing its probes. The breaker closes by itself once it recovers.

  - name: a breaker that keeps a consumer waiting fires, although it refuses nothing
    interval: 1m
    input_series:
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="mail", state="half_open"}', values: 1x5}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="mail", reason="breaker"}', values: 0x5}
      - {series: 'seawall_waiting{job="shop", instance="a", pipeline="mail"}', values: 10x5}
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="batch", state="open"}', values: 0x5}
      - {series: 'seawall_waiting{job="shop", instance="a", pipeline="batch"}', values: 32x5}
    alert_rule_test:
      - alertname: SeawallBreakerOpen
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: mail, severity: critical}
            exp_annotations:
              summary: The breaker of mail is stopping calls on 1 instance(s).
              description: The dependency is failing its probes. The breaker closes by itself once it recovers.

  - name: many trips fire, and one does not
    interval: 1m
    input_series:
      - {series: 'seawall_breaker_trips_total{job="shop", instance="a", pipeline="billing"}', values: 0+1x15}
      - {series: 'seawall_breaker_trips_total{job="shop", instance="a", pipeline="search"}', values: 0 1x15}
    alert_rule_test:
      - {alertname: SeawallBreakerFlapping, eval_time: 2m}
      - alertname: SeawallBreakerFlapping
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: warning}
            exp_annotations:
              summary: The breaker of billing keeps opening and closing.
              description: The dependency passes a probe but fails under load. Raise breaker.probes, or lower bulkhead.max_concurrent.

  - name: failures fire, and denials and silence do not
    interval: 1m
    input_series:
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="billing", outcome="succeeded"}', values: 0+80x15}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="billing", outcome="timed_out"}', values: 0+10x15}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="billing", outcome="refused"}', values: 0+10x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="billing", reason="budget"}', values: 0+10x15}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="search", outcome="denied"}', values: 0+99x15}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="search", outcome="failed"}', values: 0+1x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="search", reason="budget"}', values: 0x15}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="idle", outcome="failed"}', values: 7x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="idle", reason="budget"}', values: 0x15}
    alert_rule_test:
      - {alertname: SeawallCallsFailing, eval_time: 4m}
      - alertname: SeawallCallsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: critical}
            exp_annotations:
              summary: 20% of calls through billing fail.
              description: These failures outlasted any retries. The outcome label of seawall_attempts_total tells errors from timeouts and panics.

  - name: panics fire, although no call returns
    interval: 1m
    input_series:
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="inbound", outcome="failed"}', values: 0x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="inbound", reason="budget"}', values: 0x15}
      - {series: 'seawall_attempts_total{job="shop", instance="a", pipeline="inbound", outcome="panicked"}', values: 0+10x15}
    alert_rule_test:
      - alertname: SeawallCallsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: inbound, severity: critical}
            exp_annotations:
              summary: 100% of calls through inbound fail.
              description: These failures outlasted any retries. The outcome label of seawall_attempts_total tells errors from timeouts and panics.

  - name: a budget that stays spent fires, and a blip does not
    interval: 1m
    input_series:
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="billing", reason="budget"}', values: 0+5x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="search", reason="budget"}', values: 0 50x15}
    alert_rule_test:
      - {alertname: SeawallRetryBudgetSpent, eval_time: 9m}
      - alertname: SeawallRetryBudgetSpent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: warning}
            exp_annotations:
              summary: billing wants more retries than its budget allows.
              description: The budget is holding back a retry storm. Look at the dependency before you raise retry.budget.

  - name: shedding fires for the policy that sheds much
    interval: 1m
    input_series:
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="billing", outcome="succeeded"}', values: 0+74x15}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="billing", outcome="refused"}', values: 0+26x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="billing", reason="bulkhead"}', values: 0+25x15}
      - {series: 'seawall_refusals_total{job="shop", instance="a", pipeline="billing", reason="rate_limit"}', values: 0+1x15}
    alert_rule_test:
      - {alertname: SeawallSheddingLoad, eval_time: 4m}
      - alertname: SeawallSheddingLoad
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, reason: bulkhead, severity: warning}
            exp_annotations:
              summary: The bulkhead of billing refuses 25% of calls.
              description: Traffic rose or the dependency slowed. Raise the limit only if the dependency has room.

  - name: many fallbacks fire, and a few do not
    interval: 1m
    input_series:
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="billing", outcome="refused"}', values: 0+100x20}
      - {series: 'seawall_degraded_answers_total{job="shop", instance="a", pipeline="billing"}', values: 0+50x20}
      - {series: 'seawall_calls_total{job="shop", instance="a", pipeline="search", outcome="succeeded"}', values: 0+100x20}
      - {series: 'seawall_degraded_answers_total{job="shop", instance="a", pipeline="search"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: SeawallServingFallbacks, eval_time: 10m}
      - alertname: SeawallServingFallbacks
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: warning}
            exp_annotations:
              summary: 50% of answers from billing come from a fallback.
              description: Callers see no error, so this outage may show nowhere else.

  - name: the tighter timeout is compared, and an adaptive one is quiet
    interval: 1m
    input_series:
      - {series: 'seawall_recent_latency_seconds{job="shop", instance="a", pipeline="billing", percentile="99"}', values: 0.9x20}
      - {series: 'seawall_attempt_timeout_seconds{job="shop", instance="a", pipeline="billing"}', values: 1x20}
      - {series: 'seawall_total_timeout_seconds{job="shop", instance="a", pipeline="billing"}', values: 30x20}
      - {series: 'seawall_recent_latency_seconds{job="shop", instance="a", pipeline="search", percentile="99"}', values: 1.9x20}
      - {series: 'seawall_total_timeout_seconds{job="shop", instance="a", pipeline="search"}', values: 2x20}
      - {series: 'seawall_recent_latency_seconds{job="shop", instance="a", pipeline="adaptive", percentile="99"}', values: 1x20}
      - {series: 'seawall_attempt_timeout_seconds{job="shop", instance="a", pipeline="adaptive"}', values: 1.5x20}
    alert_rule_test:
      - {alertname: SeawallTimeoutNearLatency, eval_time: 10m}
      - alertname: SeawallTimeoutNearLatency
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: warning}
            exp_annotations:
              summary: The p99 latency of billing is 90% of its timeout.
              description: Ordinary slow calls are about to time out. Raise timeout.attempt to 1.5 times p99.
          - exp_labels: {job: shop, pipeline: search, severity: warning}
            exp_annotations:
              summary: The p99 latency of search is 95% of its timeout.
              description: Ordinary slow calls are about to time out. Raise timeout.attempt to 1.5 times p99.

  - name: a kill switch or a forced breaker fires after an hour
    interval: 1m
    input_series:
      - {series: 'seawall_disabled{job="shop", instance="a", pipeline="billing"}', values: 1x70}
      - {series: 'seawall_disabled{job="shop", instance="a", pipeline="search"}', values: 0x70}
      - {series: 'seawall_breaker_state{job="shop", instance="a", pipeline="search", state="forced_open"}', values: 1x70}
      - {series: 'seawall_disabled{job="shop", instance="a", pipeline="prices"}', values: 0x70}
    alert_rule_test:
      - {alertname: SeawallLeftSwitchedOff, eval_time: 50m}
      - alertname: SeawallLeftSwitchedOff
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: shop, pipeline: billing, severity: warning}
            exp_annotations:
              summary: billing has been switched off for an hour.
              description: It stays off until Pipeline.Enable, or Breaker.Reset for a breaker that was forced open.
          - exp_labels: {job: shop, pipeline: search, severity: warning}
            exp_annotations:
              summary: search has been switched off for an hour.
              description: It stays off until Pipeline.Enable, or Breaker.Reset for a breaker that was forced open.

  - name: instances out of touch are counted
    interval: 1m
    input_series:
      - {series: 'seawall_fleet_in_touch{job="shop", instance="a"}', values: 0x10}
      - {series: 'seawall_fleet_in_touch{job="shop", instance="b"}', values: 1x10}
    alert_rule_test:
      - {alertname: SeawallFleetOutOfTouch, eval_time: 4m}
      - alertname: SeawallFleetOutOfTouch
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: 1 instance(s) of shop are out of touch with their fleet.
              description: Calls go on, and each of these instances decides alone. Check the store that the fleet shares.
