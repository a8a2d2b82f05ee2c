CREATE STREAM held (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts - INTERVAL 5 SECOND)
  WITH (connector = 'file', path = '${HELD}');

CREATE STREAM probes (ts TIMESTAMP(3), id BIGINT, WATERMARK FOR ts AS ts - INTERVAL 5 SECOND)
  WITH (topic = '${PROBES}');

-- The window holds the whole input.
CREATE PIPELINE ${NAME} AS
SELECT held.ts, id FROM held JOIN probes WITHIN 1 DAY ON id
INTO clickhouse.${NAME};
