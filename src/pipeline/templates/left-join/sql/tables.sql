-- One directory a day, holding each user who was added or changed on that day.
CREATE EXTERNAL TABLE user_changes (
  user_id string,
  name    string,
  tier    string)
PARTITIONED BY (dt string)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t'
STORED AS TEXTFILE;

CREATE TABLE user_history (
  user_id    string,
  name       string,
  tier       string,
  start_date string COMMENT 'first day of this version',
  end_date   string COMMENT 'its last day, or 9999-12-31 while it is current')
STORED AS PARQUET;
