CREATE TABLE ${NAME} (
  ts DateTime64(3, 'UTC'), counter Int64, level String, service String, trace_id String, user_id Int64, msg String
) ENGINE = MergeTree ORDER BY ts;

CREATE MATERIALIZED VIEW ${NAME}_view TO ${NAME} AS
WITH JSONExtract(record, 'Tuple(ts String, counter Int64, level String, service String, trace_id String, user_id Int64, msg String)') AS l
SELECT toDateTime64(left(l.ts, 23), 3, 'UTC') AS ts, l.counter AS counter, l.level AS level, l.service AS service,
  l.trace_id AS trace_id, l.user_id AS user_id, l.msg AS msg
FROM ${NAME}_queue;

SELECT count() >= ${LOGS_ROWS} FROM ${NAME};
