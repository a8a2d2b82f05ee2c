-- The orders that someone should look at.
CREATE PIPELINE large_orders AS
SELECT order_id, ts, user_id, amount FROM unique_orders WHERE amount >= 1000
INTO clickhouse.large_orders;
