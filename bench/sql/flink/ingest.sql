CREATE TABLE discard (
  ts TIMESTAMP_LTZ(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING
) WITH ('connector' = 'blackhole');

INSERT INTO discard SELECT * FROM log_topic;
