name: PROJECT_NAME

environments:
  dev:
    server: ${BRAID_SERVER:-http://127.0.0.1:8642}
    # With no connections, kafka and clickhouse are those that the server was started with.
    variables:
      WAIT: 1 MINUTE
  prod:
    server: https://braid.example.com:8642
    connections:
      kafka:
        brokers: [kafka-1.example.com:9092, kafka-2.example.com:9092]
      clickhouse:
        url: https://clickhouse.example.com:8443
        user: braid
        password: {secret: clickhouse}
    variables:
      WAIT: 5 MINUTES
