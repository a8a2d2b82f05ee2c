-- This follows tables.sql, and copies each table for ClickHouse to join.
CREATE PIPELINE ${NAME}_orders AS SELECT * FROM orders INTO clickhouse.${NAME}_orders;
CREATE PIPELINE ${NAME}_customers AS SELECT * FROM customers INTO clickhouse.${NAME}_customers;
