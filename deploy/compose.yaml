# Untried: no Docker engine was at hand. Set both variables, then run `docker compose up` in this folder.
services:
  reach:
    build: {context: .., dockerfile: deploy/Dockerfile}
    environment:
      REACH_ADMIN_KEY: ${REACH_ADMIN_KEY:?choose a long random admin key}
      REACH_CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?choose a ClickHouse password}
    command: [--clickhouse, "http://reach@clickhouse:8123/reach"]
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:4317:4317"]
    volumes: ["reach:/var/lib/reach", "./config:/etc/reach:ro"]
    depends_on:
      clickhouse: {condition: service_healthy}
    stop_grace_period: 1m
    restart: unless-stopped

  clickhouse:
    image: clickhouse/clickhouse-server:26.7
    environment:
      CLICKHOUSE_USER: reach
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD}
    volumes: ["clickhouse:/var/lib/clickhouse"]
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  reach:
  clickhouse:
