-- Container logs as Fluent Bit's kubernetes filter writes them.
CREATE STREAM pod_logs (
  "@timestamp" TIMESTAMP,
  log          STRING,
  namespace    STRING PATH '$.kubernetes.namespace_name',
  pod          STRING PATH '$.kubernetes.pod_name',
  labels       MAP<STRING,STRING> PATH '$.kubernetes.labels',
  service AS COALESCE(labels['app.kubernetes.io/name'], labels['app'])
) WITH (connector = 'file', path = 'logs.jsonl');

-- The catalogue is a spreadsheet's export. Saving it again takes effect within a minute.
CREATE TABLE services (service STRING, team STRING, tier INT, monthly_cost DECIMAL(10,2), PRIMARY KEY (service))
  WITH (connector = 'file', path = 'services.csv', refresh = '1 MINUTE');

-- Some containers write JSON into the log line, and some plain text.
CREATE PIPELINE kubernetes_logs AS
SELECT "@timestamp" AS ts, namespace, pod, service, team, tier, monthly_cost, labels,
       COALESCE(log->>'$.level', 'unknown') AS level,
       COALESCE(log->>'$.msg', log) AS message
FROM pod_logs LEFT JOIN services ON service
INTO clickhouse.kubernetes_logs
WITH (order_by = '(namespace, ts)', partition_by = 'toYYYYMM(ts)');
