-- For ClickHouse, not for braid. The setting lets the table drop a block that is
-- sent twice, which is what makes a retry safe.
CREATE TABLE enriched_logs (
  timestamp DateTime64(6),
  counter   UInt64,
  msg       String,
  user_id   UInt32,
  username  String,
  region    LowCardinality(String)
)
ENGINE = MergeTree ORDER BY timestamp
SETTINGS non_replicated_deduplication_window = 1000
