CREATE TABLE items (id BIGINT, kind BIGINT, PRIMARY KEY (id)) WITH (connector = 'file', path = '${ITEMS}');

-- All items are of one kind, so the first join gives the second every pair at once.
CREATE PIPELINE ${NAME} AS
SELECT a.id AS one, b.id AS other, c.kind
FROM items AS a JOIN items AS b ON a.kind = b.kind JOIN items AS c ON b.id = c.id
INTO clickhouse.${NAME};
