# Kafka and ClickHouse on their usual ports, on loopback only, for those who have Docker:
#
#   docker compose up --wait
#
# With braid serve too, built from this checkout:
#
#   export BRAID_TOKEN=$(openssl rand -hex 32)
#   docker compose --profile braid up --wait
#
# This file has not been run: the tests and the demo start their own servers without Docker.
name: braid

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      # One KRaft node, which is localhost:9092 to this machine and kafka:19092 to containers.
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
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

  braid:
    profiles: [braid]
    build:
      context: .
      dockerfile: deploy/Dockerfile
      args:
        PGO: "off"
    environment:
      BRAID_KAFKA: kafka:19092
      BRAID_CLICKHOUSE: http://clickhouse:8123
      # Taken from your shell. Without it, braid says so and exits.
      BRAID_TOKEN:
    ports:
      - 127.0.0.1:8642:8642
    volumes:
      - state:/var/lib/braid
    stop_grace_period: 1m
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

volumes:
  state:
