CREATE STREAM logs (timestamp TIMESTAMP, counter BIGINT, msg STRING, user_id BIGINT,
  WATERMARK FOR timestamp AS timestamp - INTERVAL 5 SECOND);

-- A table holds the last record of each user, for as long as the pipeline lives.
CREATE TABLE users (user_id BIGINT, username STRING, region STRING, PRIMARY KEY (user_id));

-- A log whose user is not known yet waits a minute for it.
CREATE PIPELINE enriched_logs AS
SELECT timestamp, counter, msg, user_id, username, region
FROM logs JOIN users WITHIN 1 MINUTE ON user_id
INTO clickhouse.enriched_logs
WITH (batch_rows = 100, flush_interval = '1 MINUTE');
