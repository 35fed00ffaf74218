INSERT OVERWRITE TABLE user_history
SELECT user_id, name, tier, dt AS start_date, '9999-12-31' AS end_date
FROM user_changes
WHERE dt = '${dt}';
