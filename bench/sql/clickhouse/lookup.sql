-- A dictionary has only each user's latest row, so the users are read before any log.
CREATE TABLE ${NAME}_user_queue (ts String, user_id UInt64, username String, region String)
ENGINE = Kafka('${KAFKA}', '${USERS}', '${NAME}_users', 'JSONEachRow')
SETTINGS kafka_max_block_size = 1048576, kafka_poll_max_batch_size = 65536, kafka_flush_interval_ms = 1000;

CREATE TABLE ${NAME}_users AS ${NAME}_user_queue ENGINE = MergeTree ORDER BY user_id;

CREATE MATERIALIZED VIEW ${NAME}_user_view TO ${NAME}_users AS SELECT * FROM ${NAME}_user_queue;

SELECT count() >= ${USERS_ROWS} FROM ${NAME}_users;

CREATE DICTIONARY ${NAME}_latest (user_id UInt64, username String, region String) PRIMARY KEY user_id
SOURCE(CLICKHOUSE(QUERY 'SELECT user_id, argMax(username, ts), argMax(region, ts) FROM ${NAME}_users GROUP BY user_id'))
LAYOUT(FLAT()) LIFETIME(0);

CREATE TABLE ${NAME} (
  ts DateTime64(3, 'UTC'), counter Int64, level String, service String, trace_id String, user_id Int64, msg String,
  username String, region String
) ENGINE = MergeTree ORDER BY ts;

CREATE MATERIALIZED VIEW ${NAME}_view TO ${NAME} AS
WITH JSONExtract(record, 'Tuple(ts String, counter Int64, level String, service String, trace_id String, user_id Int64, msg String)') AS l
SELECT toDateTime64(left(l.ts, 23), 3, 'UTC') AS ts, l.counter AS counter, l.level AS level, l.service AS service,
  l.trace_id AS trace_id, l.user_id AS user_id, l.msg AS msg,
  dictGet(${NAME}_latest, 'username', user_id) AS username, dictGet(${NAME}_latest, 'region', user_id) AS region
FROM ${NAME}_queue;

SELECT count() >= ${LOGS_ROWS} FROM ${NAME};
