-- A user who changed today has the current version ended yesterday, and gets a new one.
INSERT OVERWRITE TABLE user_history
SELECT
  h.user_id, h.name, h.tier, h.start_date,
  CASE WHEN c.user_id IS NOT NULL AND h.end_date = '9999-12-31'
       THEN date_sub('${dt}', 1)
       ELSE h.end_date
  END AS end_date
FROM user_history h
LEFT JOIN (SELECT * FROM user_changes WHERE dt = '${dt}') c ON h.user_id = c.user_id
UNION ALL
SELECT user_id, name, tier, dt AS start_date, '9999-12-31' AS end_date
FROM user_changes
WHERE dt = '${dt}';
