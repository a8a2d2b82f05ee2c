-- An order, as the checkout sends it. A retry sends it again.
CREATE STREAM orders (
  order_id BIGINT NOT NULL,
  ts       TIMESTAMP,       -- when it was placed
  user_id  BIGINT,
  amount   DECIMAL(12, 2),  -- in euros, with tax
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
) WITH (topic = '${TOPIC_PREFIX}orders');
