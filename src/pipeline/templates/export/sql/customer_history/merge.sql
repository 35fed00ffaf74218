-- Current versions are paired with today's rows on every column; <=> takes two NULLs as equal.
-- A pair is unchanged. A version left over has ended, and a row left over is a new version.
WITH
  live  AS (SELECT * FROM customer_history WHERE valid_to = '9999-12-31'),
  today AS (SELECT * FROM customer_export WHERE dt = '${dt}')
INSERT OVERWRITE TABLE customer_history
SELECT * FROM customer_history WHERE valid_to <> '9999-12-31'
UNION ALL
SELECT
  coalesce(l.customer_id, t.customer_id) AS customer_id,
  coalesce(l.name, t.name)               AS name,
  coalesce(l.city, t.city)               AS city,
  coalesce(l.valid_from, t.dt)           AS valid_from,
  if(t.dt IS NULL, date_sub('${dt}', 1), '9999-12-31') AS valid_to
FROM live l
FULL JOIN today t
  ON l.customer_id = t.customer_id AND l.name <=> t.name AND l.city <=> t.city;
