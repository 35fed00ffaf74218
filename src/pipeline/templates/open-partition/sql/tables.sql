-- One directory a day, holding each product that was added or changed on that day.
CREATE EXTERNAL TABLE product_changes (
  product_id string,
  title      string,
  price      decimal(10,2))
PARTITIONED BY (dt string)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE;

-- dt=9999-12-31 holds the current versions; any other dt, those that ended on that day.
CREATE TABLE product_history (
  product_id string,
  title      string,
  price      decimal(10,2),
  start_date string COMMENT 'first day of this version',
  end_date   string COMMENT 'its last day, or 9999-12-31 while it is current')
PARTITIONED BY (dt string)
STORED AS PARQUET;
