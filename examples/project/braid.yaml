name: shop

variables:
  USER_WAIT: 1 MINUTE

environments:
  dev:
    server: ${BRAID_SERVER:-http://127.0.0.1:8642}
    variables:
      TOPIC_PREFIX: dev.
  prod:
    server: ${PROD_SERVER:-https://braid.example.com:8642}
    connections:
      kafka:
        brokers: ${PROD_KAFKA:-kafka.example.com:9092}
      clickhouse:
        url: ${PROD_CLICKHOUSE:-https://clickhouse.example.com:8443}
        password: {secret: warehouse}
    variables:
      TOPIC_PREFIX: ""
      USER_WAIT: 5 MINUTES
