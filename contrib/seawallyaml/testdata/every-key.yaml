# Every key and form of the format. People keep such files, so this one must go on
# meaning what it means now: add to it, and change nothing in it.
x-shared:
  patient: &patient
    max_attempts: 5
    base_delay: 50ms

defaults:
  start_from: builtin
  timeout:
    attempt: 2s

pipelines:
  search: {}

  billing:
    timeout:
      total: 1m30s
      attempt: 1.5s
      share: 0.9
      reserve: 20ms
      adaptive: true
      min_attempt: 250 ms
    retry:
      <<: *patient
      max_attempts: 4
      max_delay: 3 seconds
      max_retry_after: 2 min
      patience: 1h
      budget:
        burst: 30
        ratio: 0.2
    hedge:
      delay: 80ms
      max_hedges: 2
    breaker:
      consecutive_failures: 7
      failure_rate: 0.5
      slow_call: 1s
      slow_rate: 0.8
      window_calls: 200
      min_calls: 40
      open_for: 10s
      max_open_for: 1h
      probes: 3
      half_open_for: 45s
      observe_only: true
    rate_limit:
      rate: 100
      burst: 25
      max_wait: 60ms
      key_rate: 0.5
      key_burst: 6
      max_keys: 10_000
    bulkhead:
      max_concurrent: 64
      max_queue: 128
      max_wait: 70ms
    chaos:
      seed: 42
      error_rate: 0.01
      hang_rate: 0.02
      max_hang: 9s
      latency_rate: 0.03
      latency: 400ms
    measure_latency: true

  database:
    timeout: {attempt: default}
    retry: *patient
    breaker: {disabled: true}
    bulkhead: {no_queue: true}

  mail:
    retry: off
    hedge: on
    breaker: {failure_rate: 0.25, window: 30s}

  audit:
    start_from: nothing
    timeout:
      total: 15s
