-- A scan ends at offsets that are known beforehand, so it serves a live feed too.
CREATE TABLE log_topic (
  ts TIMESTAMP_LTZ(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING
) WITH (
  'connector' = 'kafka',
  'topic' = '${LOGS}',
  'properties.bootstrap.servers' = '${KAFKA}',
  'properties.group.id' = '${NAME}',
  'properties.max.poll.records' = '5000',
  'scan.startup.mode' = 'earliest-offset',
  'scan.bounded.mode' = 'specific-offsets',
  'scan.bounded.specific-offsets' = '${LOGS_END}',
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601'
);
