CREATE STREAM logs (
  ts TIMESTAMP(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${LOGS}');

CREATE PIPELINE ${NAME} AS
SELECT * FROM logs DEDUPLICATE BY (trace_id) WITHIN 1 HOUR
INTO clickhouse.${NAME};
