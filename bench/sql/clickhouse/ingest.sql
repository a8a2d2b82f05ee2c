CREATE TABLE ${NAME} (
  ts DateTime64(3, 'UTC'), counter Int64, level String, service String, trace_id String, user_id Int64, msg String
) ENGINE = MergeTree ORDER BY ts;

CREATE MATERIALIZED VIEW ${NAME}_view TO ${NAME} AS
SELECT toDateTime64(left(ts, 23), 3, 'UTC') AS ts, counter, level, service, trace_id, user_id, msg FROM ${NAME}_queue;

SELECT count() >= ${LOGS_ROWS} FROM ${NAME};
