CREATE TABLE logs (WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) LIKE log_topic;

CREATE TABLE users (
  ts TIMESTAMP_LTZ(3), user_id BIGINT, username STRING, region STRING,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = '${USERS}',
  'properties.bootstrap.servers' = '${KAFKA}',
  'properties.group.id' = '${NAME}',
  'properties.max.poll.records' = '5000',
  'scan.bounded.mode' = 'specific-offsets',
  'scan.bounded.specific-offsets' = '${USERS_END}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601'
);

CREATE TABLE discard (
  ts TIMESTAMP_LTZ(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  username STRING, region STRING
) WITH ('connector' = 'blackhole');

INSERT INTO discard
SELECT l.ts, counter, level, service, trace_id, l.user_id, msg, username, region
FROM logs l JOIN users u
  ON l.user_id = u.user_id AND u.ts BETWEEN l.ts - INTERVAL '1' MINUTE AND l.ts + INTERVAL '1' MINUTE;
