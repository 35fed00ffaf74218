-- Each row is a version, which ends on the day before the order's next one starts.
INSERT OVERWRITE TABLE order_history PARTITION (dt = '${dt}')
SELECT
  order_id, customer_id, status, amount, dt AS start_date,
  date_format(
    LAG(date_sub(from_unixtime(unix_timestamp(dt, 'yyyyMMdd')), 1), 1, '9999-12-31')
      OVER (PARTITION BY order_id ORDER BY dt DESC),
    'yyyyMMdd') AS end_date
FROM order_changes
WHERE dt BETWEEN '${first_dt}' AND '${dt}';
