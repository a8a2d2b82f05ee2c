CREATE TABLE ${NAME}_sums (window_start DateTime64(3, 'UTC'), service String, level String, seen UInt64)
ENGINE = SummingMergeTree ORDER BY (window_start, service, level);

CREATE VIEW ${NAME} AS SELECT *, window_start + INTERVAL 1 MINUTE AS window_end FROM ${NAME}_sums FINAL;

CREATE MATERIALIZED VIEW ${NAME}_view TO ${NAME}_sums AS
WITH JSONExtract(record, 'Tuple(ts String, level String, service String)') AS l
SELECT toStartOfMinute(toDateTime(left(l.ts, 19), 'UTC')) AS window_start, l.service AS service, l.level AS level, count() AS seen
FROM ${NAME}_queue GROUP BY ALL;

SELECT sum(seen) >= ${LOGS_ROWS} FROM ${NAME}_sums;
