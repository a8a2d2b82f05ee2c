# Kafka and ClickHouse on their usual ports, on loopback only, for those who have Docker:
#
#   docker compose up --wait
#
# This file has not been run: the tests and the demo start their own servers without Docker.
name: braid

services:
  kafka:
    # With no settings, the image is one KRaft node that advertises localhost:9092.
    image: apache/kafka:4.1.0
    ports:
      - 127.0.0.1:9092:9092
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
      interval: 5s
      retries: 20

  clickhouse:
    image: clickhouse/clickhouse-server:26.3
    environment:
      # Lets the user "default" connect from outside the container with no password.
      CLICKHOUSE_SKIP_USER_SETUP: "1"
    ports:
      - 127.0.0.1:8123:8123
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, clickhouse-client, --query, SELECT 1]
      interval: 5s
      retries: 20
