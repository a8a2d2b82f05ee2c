-- This comes before each workload's statements.
CREATE TABLE ${NAME}_queue (
  ts String, counter Int64, level String, service String, trace_id String, user_id Int64, msg String
) ENGINE = Kafka('${KAFKA}', '${LOGS}', '${NAME}', 'JSONEachRow')
SETTINGS kafka_max_block_size = 1048576, kafka_poll_max_batch_size = 65536, kafka_flush_interval_ms = 3000;
