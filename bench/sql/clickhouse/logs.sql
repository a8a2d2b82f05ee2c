-- This comes before each workload's statements. Records are parsed in the views, a block at a
-- time, which takes about half the CPU of the format JSONEachRow.
CREATE TABLE ${NAME}_queue (record String) ENGINE = Kafka('${KAFKA}', '${LOGS}', '${NAME}', 'RawBLOB')
SETTINGS kafka_max_block_size = 1048576, kafka_poll_max_batch_size = 65536, kafka_flush_interval_ms = 3000;
