CREATE TABLE logs (WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) LIKE log_topic;

CREATE TABLE users (
  ts TIMESTAMP_LTZ(3), user_id BIGINT, username STRING, region STRING,
  PRIMARY KEY (user_id) NOT ENFORCED,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'upsert-kafka',
  'topic' = '${USERS}',
  'properties.bootstrap.servers' = '${KAFKA}',
  'properties.group.id' = '${NAME}',
  'properties.max.poll.records' = '5000',
  'scan.bounded.mode' = 'specific-offsets',
  'scan.bounded.specific-offsets' = '${USERS_END}',
  'key.format' = 'json',
  'value.format' = 'json',
  'value.json.timestamp-format.standard' = 'ISO-8601'
);

CREATE TABLE discard (
  ts TIMESTAMP_LTZ(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  username STRING, region STRING
) WITH ('connector' = 'blackhole');

INSERT INTO discard
SELECT l.ts, counter, level, service, trace_id, l.user_id, msg, username, region
FROM logs l JOIN users FOR SYSTEM_TIME AS OF l.ts u ON l.user_id = u.user_id;
