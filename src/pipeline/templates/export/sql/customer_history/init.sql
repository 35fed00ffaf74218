INSERT OVERWRITE TABLE customer_history
SELECT customer_id, name, city, dt AS valid_from, '9999-12-31' AS valid_to
FROM customer_export
WHERE dt = '${dt}';
