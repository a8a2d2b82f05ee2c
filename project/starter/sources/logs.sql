-- What users do, as the application logs it.
CREATE STREAM logs (
  id      BIGINT,     -- the same in each copy of a log that is sent twice
  ts      TIMESTAMP,
  user_id BIGINT,
  msg     STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND
);
