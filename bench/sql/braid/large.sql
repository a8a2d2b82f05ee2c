CREATE STREAM logs (
  ts TIMESTAMP(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${LOGS}');

CREATE STREAM replies (
  ts TIMESTAMP(3), trace_id STRING, status BIGINT, host STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${REPLIES}');

-- The window holds the whole input.
CREATE PIPELINE ${NAME} AS
SELECT logs.ts, counter, level, service, trace_id, user_id, msg, status, host
FROM logs JOIN replies WITHIN 1 DAY ON trace_id
INTO clickhouse.${NAME};
