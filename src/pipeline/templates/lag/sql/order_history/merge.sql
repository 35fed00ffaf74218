-- The day's rows join the history of the day before, and every end date is worked out again.
INSERT OVERWRITE TABLE order_history PARTITION (dt = '${dt}')
SELECT
  order_id, customer_id, status, amount, start_date,
  date_format(
    LAG(date_sub(from_unixtime(unix_timestamp(start_date, 'yyyyMMdd')), 1), 1, '9999-12-31')
      OVER (PARTITION BY order_id ORDER BY start_date DESC),
    'yyyyMMdd') AS end_date
FROM (
  SELECT order_id, customer_id, status, amount, dt AS start_date
  FROM order_changes
  WHERE dt = '${dt}'
  UNION ALL
  SELECT order_id, customer_id, status, amount, start_date
  FROM order_history
  WHERE dt = '${prev_dt}'
) versions;
