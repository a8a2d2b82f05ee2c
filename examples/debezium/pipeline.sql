CREATE TABLE customers (id BIGINT, name STRING, country STRING, PRIMARY KEY (id))
  WITH (connector = 'file', path = 'customers.jsonl', envelope = 'debezium');

CREATE TABLE orders (id BIGINT, customer_id BIGINT, status STRING, placed_at TIMESTAMP(0), PRIMARY KEY (id))
  WITH (connector = 'file', path = 'orders.jsonl', envelope = 'debezium');

CREATE TABLE items (id BIGINT, order_id BIGINT, product STRING, quantity INT, price DECIMAL(10,2), PRIMARY KEY (id))
  WITH (connector = 'file', path = 'items.jsonl', envelope = 'debezium');

-- Customers come last, so that a change to one rewrites no state of the join before it.
CREATE PIPELINE order_lines AS
SELECT o.id AS order_id, placed_at, status, product, quantity * price AS amount, c.name AS customer, country
FROM orders o
JOIN items i ON i.order_id = o.id
LEFT JOIN customers c ON c.id = o.customer_id
WHERE status <> 'cancelled'
INTO clickhouse.order_lines
WITH (order_by = '(placed_at, order_id)', partition_by = 'toYYYYMM(placed_at)');
