CREATE STREAM logs (
  ts TIMESTAMP(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (connector = 'file', path = '${LOGS}');

CREATE STREAM users (
  ts TIMESTAMP(3), user_id BIGINT, username STRING, region STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (connector = 'file', path = '${USERS}');

CREATE PIPELINE ${NAME} AS
SELECT logs.ts, counter, level, service, trace_id, user_id, msg, username, region
FROM logs JOIN users WITHIN 1 MINUTE ON user_id
INTO ${TARGET};
