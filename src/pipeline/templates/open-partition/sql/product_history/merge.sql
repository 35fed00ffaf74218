-- Only the open partition is read. A product's newest version stays in it, and the one that
-- it replaces moves to yesterday's partition.
INSERT OVERWRITE TABLE product_history PARTITION (dt)
SELECT
  product_id, title, price, start_date,
  if(age = 1, '9999-12-31', date_sub('${dt}', 1)) AS end_date,
  if(age = 1, '9999-12-31', date_sub('${dt}', 1)) AS dt
FROM (
  SELECT
    product_id, title, price, start_date,
    row_number() OVER (PARTITION BY product_id ORDER BY start_date DESC) AS age
  FROM (
    SELECT product_id, title, price, start_date
    FROM product_history
    WHERE dt = '9999-12-31'
    UNION ALL
    SELECT product_id, title, price, dt AS start_date
    FROM product_changes
    WHERE dt = '${dt}'
  ) versions
) ranked;
