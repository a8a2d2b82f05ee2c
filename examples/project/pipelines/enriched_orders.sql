-- Each order with its user and region. An order waits for a user who is not known yet.
CREATE PIPELINE enriched_orders AS
SELECT order_id, ts, amount, username, region
FROM unique_orders
LEFT JOIN users WITHIN ${USER_WAIT} ON user_id
LEFT JOIN countries ON country
INTO clickhouse.enriched_orders;
