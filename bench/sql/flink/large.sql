-- RocksDB's caches and write buffers get what braid has for its whole process.
SET 'taskmanager.memory.managed.size' = '${MEMORY}';

CREATE TABLE logs (WATERMARK FOR ts AS ts - INTERVAL '5' SECOND) LIKE log_topic;

CREATE TABLE replies (
  ts TIMESTAMP_LTZ(3), trace_id STRING, status BIGINT, host STRING,
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) WITH (
  'connector' = 'kafka',
  'topic' = '${REPLIES}',
  'properties.bootstrap.servers' = '${KAFKA}',
  'properties.group.id' = '${NAME}',
  'properties.max.poll.records' = '5000',
  'scan.bounded.mode' = 'specific-offsets',
  'scan.bounded.specific-offsets' = '${REPLIES_END}',
  'scan.startup.mode' = 'earliest-offset',
  'format' = 'json',
  'json.timestamp-format.standard' = 'ISO-8601'
);

CREATE TABLE discard (
  ts TIMESTAMP_LTZ(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING,
  status BIGINT, host STRING
) WITH ('connector' = 'blackhole');

INSERT INTO discard
SELECT l.ts, counter, level, service, l.trace_id, user_id, msg, status, host
FROM logs l JOIN replies r
  ON l.trace_id = r.trace_id AND r.ts BETWEEN l.ts - INTERVAL '1' DAY AND l.ts + INTERVAL '1' DAY;
