-- Each log once, however often it was sent.
CREATE VIEW unique_logs AS
SELECT * FROM logs DEDUPLICATE BY (id) WITHIN 10 MINUTES;
