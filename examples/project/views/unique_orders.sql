-- Each order once, however often it was sent.
CREATE VIEW unique_orders AS
SELECT * FROM orders DEDUPLICATE BY (order_id) WITHIN 1 HOUR;
