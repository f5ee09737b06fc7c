# yaml-language-server: $schema=../../contrib/seawallyaml/schema.json
defaults:
  start_from: builtin

pipelines:
  billing:
    timeout: {total: 8s, attempt: 2s}
    # This looks careful. Take away the # to see what it costs.
    # breaker: {consecutive_failures: 5, open_for: 1m}
  search:
    timeout: {total: 2s, attempt: 500ms}
...
