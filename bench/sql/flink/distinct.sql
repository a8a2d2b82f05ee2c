-- A distinct count is split by a hash of its values, so that a few groups use every task.
SET 'table.optimizer.agg-phase-strategy' = 'TWO_PHASE';
SET 'table.optimizer.distinct-agg.split.enabled' = 'true';
