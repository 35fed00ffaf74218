-- One directory a day, holding every customer there is. \N stands for NULL.
CREATE EXTERNAL TABLE customer_export (
  customer_id string,
  name        string,
  city        string)
PARTITIONED BY (dt string)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE;

CREATE TABLE customer_history (
  customer_id string,
  name        string,
  city        string,
  valid_from  string COMMENT 'first day of this version',
  valid_to    string COMMENT 'its last day, or 9999-12-31 while it is current')
STORED AS PARQUET;
