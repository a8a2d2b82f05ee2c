-- The newest record of each user. Its columns were inferred, and are in braid.lock.
CREATE TABLE users (PRIMARY KEY (user_id)) WITH (topic = '${TOPIC_PREFIX}users');
