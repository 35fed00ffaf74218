INSERT OVERWRITE TABLE product_history PARTITION (dt = '9999-12-31')
SELECT product_id, title, price, dt AS start_date, '9999-12-31' AS end_date
FROM product_changes
WHERE dt = '${dt}';
