-- The newest record of each user.
CREATE TABLE users (
  user_id  BIGINT,
  username STRING,
  region   STRING,
  PRIMARY KEY (user_id)
);
