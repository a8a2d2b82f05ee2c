CREATE STREAM logs (
  ts TIMESTAMP(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${LOGS}');

-- With a watermark, each log gets the version in force at its time, as in Flink's temporal join.
CREATE TABLE users (
  ts TIMESTAMP(3), user_id BIGINT, username STRING, region STRING,
  PRIMARY KEY (user_id),
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${USERS}');

CREATE PIPELINE ${NAME} AS
SELECT logs.ts, counter, level, service, trace_id, user_id, msg, username, region
FROM logs JOIN users ON user_id
INTO clickhouse.${NAME};
