-- Each log with its user. A log waits for a user who is not known yet.
CREATE PIPELINE enriched_logs AS
SELECT ts, user_id, msg, username
FROM unique_logs LEFT JOIN users WITHIN ${WAIT} ON user_id
INTO clickhouse.enriched_logs;
