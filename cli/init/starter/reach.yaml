# yaml-language-server: $schema=.schemas/reach.json
# Settings of `reach serve`. All are optional, and each of its flags is a key here too.

# listen: 127.0.0.1:4318
# grpc_listen: 127.0.0.1:4317         # OTLP over gRPC, or `off`
# clickhouse: http://127.0.0.1:8123   # your own; without it, an embedded one runs

# A tool names its secret by alias. The secret itself is in the environment or in a file, never in these files.
# credentials:
#   orders_token: {env: ORDERS_TOKEN}

# alerts:
#   - {events: [approval, pending_stuck, loop, breaker_open, denials], webhook: "http://127.0.0.1:9100/hook"}

# The model of `reach ask`.
# model: {url: "http://127.0.0.1:8080/v1", model: local}
