CREATE STREAM held (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts - INTERVAL 5 SECOND)
  WITH (connector = 'file', path = '${HELD}');

CREATE PIPELINE ${NAME} AS
SELECT id, max(seen) AS longest
FROM (SELECT id, count(*) AS seen FROM SESSION(held, ts, INTERVAL 1 SECOND) GROUP BY window_start, window_end, id)
GROUP BY id
INTO clickhouse.${NAME};
