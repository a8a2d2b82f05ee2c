CREATE TABLE artists (artist_id INT, name STRING, op STRING, PRIMARY KEY (artist_id), DELETE WHEN op = 'delete')
  WITH (connector = 'file', path = 'artists.jsonl');

-- An album belongs to its artist for good, so the artist can be a part of its key.
CREATE TABLE albums (
  artist_id INT, album_id INT, title STRING, year INT, op STRING,
  PRIMARY KEY (artist_id, album_id), DELETE WHEN op = 'delete'
) WITH (connector = 'file', path = 'albums.jsonl');

-- braid keeps both tables, and writes the joined rows.
CREATE PIPELINE joined AS
SELECT artist_id, name, title, year FROM artists LEFT JOIN albums ON artist_id
INTO clickhouse.catalogue;

-- braid keeps nothing, and ClickHouse brings each artist's rows together.
CREATE PIPELINE merged AS
SELECT artist_id, name, title, year FROM artists LEFT JOIN albums ON artist_id
INTO clickhouse.merged_catalogue WITH (state = 'destination');
