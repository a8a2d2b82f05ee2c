CREATE TABLE orders (
  order_id BIGINT, customer_id BIGINT, placed TIMESTAMP(3), status STRING, cents BIGINT,
  PRIMARY KEY (order_id)
) WITH (topic = '${ORDERS}');

CREATE TABLE customers (
  customer_id BIGINT, name STRING, region STRING, tier STRING,
  PRIMARY KEY (customer_id)
) WITH (topic = '${CUSTOMERS}');

CREATE PIPELINE ${NAME} AS
SELECT order_id, customer_id, placed, status, cents, name, region, tier
FROM orders JOIN customers ON customer_id
INTO clickhouse.${NAME};
