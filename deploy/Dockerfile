# Untried: no Docker engine was at hand. Build from the top of the repository:
#   docker build -f deploy/Dockerfile -t agent-reach .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/reach reach \
    && mkdir /etc/reach
COPY --from=build /source/target/release/reach /usr/local/bin/reach
USER reach
# Holds the data, and the ClickHouse engine if no --clickhouse is given.
VOLUME /var/lib/reach
EXPOSE 4317 4318
HEALTHCHECK CMD ["curl", "--silent", "--fail", "http://127.0.0.1:4318/readyz"]
ENTRYPOINT ["reach", "serve", "--config-dir", "/etc/reach", "--data-dir", "/var/lib/reach/data", \
    "--listen", "0.0.0.0:4318", "--grpc-listen", "0.0.0.0:4317"]
