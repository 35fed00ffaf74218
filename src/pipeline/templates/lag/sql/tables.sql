-- One directory a day, holding each order that was placed or changed on that day.
CREATE EXTERNAL TABLE order_changes (
  order_id    string,
  customer_id string,
  status      string,
  amount      decimal(10,2))
PARTITIONED BY (dt string)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE;

CREATE TABLE order_history (
  order_id    string,
  customer_id string,
  status      string,
  amount      decimal(10,2),
  start_date  string COMMENT 'first day of this version',
  end_date    string COMMENT 'its last day, or 99991231 while it is current')
PARTITIONED BY (dt string)
STORED AS PARQUET;
