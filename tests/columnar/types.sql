-- Copies ${dir}/text to ${dir}/parquet and ${dir}/orc, and prints both. The files beside this
-- script, and `printed.txt`, are from Hive 2.3.9 in the zone Asia/Shanghai.
CREATE EXTERNAL TABLE source (
  id int, flag boolean, tiny tinyint, small smallint, medium int, big bigint, single float,
  dual double, cents decimal(5,2), money decimal(18,4), huge decimal(38,10), words string,
  short varchar(5), code char(4), bytes binary, day date, moment timestamp, numbers array<int>,
  prices map<string,decimal(5,2)>, event struct<n:int,at:timestamp,tags:array<string>>,
  history array<struct<n:bigint,day:date>>)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' COLLECTION ITEMS TERMINATED BY '|'
  MAP KEYS TERMINATED BY ':'
LOCATION '${dir}/text';

CREATE TABLE in_parquet STORED AS PARQUET LOCATION '${dir}/parquet' AS SELECT * FROM source;
CREATE TABLE in_orc STORED AS ORC LOCATION '${dir}/orc' AS SELECT * FROM source;

SELECT * FROM in_parquet;
SELECT * FROM in_orc;
