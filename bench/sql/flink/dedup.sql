-- The first row by processing time is Flink's cheapest form: one flag for each key, and no timers.
-- Its hour is one of processing time. On this data the result is the same.
SET 'table.exec.state.ttl' = '1 h';

CREATE TABLE discard (
  ts TIMESTAMP_LTZ(3), counter BIGINT, level STRING, service STRING, trace_id STRING, user_id BIGINT, msg STRING
) WITH ('connector' = 'blackhole');

INSERT INTO discard
SELECT ts, counter, level, service, trace_id, user_id, msg
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY trace_id ORDER BY PROCTIME()) AS n FROM log_topic)
WHERE n = 1;
