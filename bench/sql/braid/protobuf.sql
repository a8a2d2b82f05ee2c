CREATE STREAM logs (
  ts TIMESTAMP(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${LOGS}', format = 'protobuf');

CREATE PIPELINE ${NAME} AS
SELECT * FROM logs
INTO clickhouse.${NAME};
