# yaml-language-server: $schema=../../contrib/seawallyaml/schema.json
# Edit this file while the shop runs. Two settings are wrong on purpose, and the
# status page says which.
defaults:
  start_from: builtin
  timeout: {total: 1s, attempt: 300ms}

pipelines:
  storefront: # The shop's own handler.
    start_from: nothing
    timeout: {total: 2s}
    bulkhead: {max_concurrent: 200}
  catalog: {}
  inventory: {}
  billing:
    breaker: {consecutive_failures: 5, open_for: 5s}
  search:
    timeout: {attempt: 100ms}
  shipping:
    rate_limit: {rate: 30, burst: 5}
...
