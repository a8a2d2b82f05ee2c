-- Each record is an export request in OTLP's JSON encoding, with many logs nested in it.
CREATE STREAM exports (
  resourceLogs ARRAY<JSON>,
  first_time   TIMESTAMP(9) PATH '$.resourceLogs[0].scopeLogs[0].logRecords[0].timeUnixNano' FORMAT 'epoch_ns',
  WATERMARK FOR first_time AS first_time - INTERVAL 30 SECONDS
) WITH (connector = 'file', path = 'logs.jsonl');

CREATE STREAM sessions (
  started_at TIMESTAMP, session_id STRING, user_id BIGINT, country STRING PATH '$.geo.country',
  WATERMARK FOR started_at AS started_at - INTERVAL 30 SECONDS
) WITH (connector = 'file', path = 'sessions.jsonl');

CREATE VIEW logs AS
SELECT CAST(record->>'timeUnixNano' AS TIMESTAMP(9)) AS ts,
       otel_attribute(resource.resource.attributes, 'service.name') AS service,
       otel_attribute(record.attributes, 'session.id') AS session_id,
       record->>'severityText' AS severity,
       record->>'$.body.stringValue' AS body
FROM exports
CROSS JOIN UNNEST(resourceLogs) AS resource
CROSS JOIN UNNEST(CAST(resource.scopeLogs AS ARRAY<JSON>)) AS scope
CROSS JOIN UNNEST(CAST(scope.logRecords AS ARRAY<JSON>)) AS record;

-- A log gets the session that started in the 8 hours before it, or up to a minute after.
CREATE PIPELINE session_logs AS
SELECT ts, service, severity, body, session_id, user_id, country
FROM logs LEFT JOIN LATEST sessions WITHIN (8 HOURS, 1 MINUTE) ON session_id
INTO clickhouse.session_logs;
