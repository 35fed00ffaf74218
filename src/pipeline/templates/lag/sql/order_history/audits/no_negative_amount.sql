-- An audit is a query that must return no rows. If it returns any, the day is not published.
SELECT order_id, start_date, amount
FROM order_history
WHERE dt = '${dt}' AND amount < 0;
