-- Daily exports are compared by an MD5 of their columns; changes are flagged in a scratch table, and new versions get surrogate keys.
SET hive.strict.checks.cartesian.product=false;
SET hive.auto.convert.join=false;
SET mapreduce.job.name=zipper ${system:user.name};
CREATE DATABASE IF NOT EXISTS dw;

CREATE EXTERNAL TABLE dw.src (id BIGINT, name STRING, city STRING, `level` TINYINT) PARTITIONED BY (dt INT)
ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' LOCATION '${dir}/files/src';
MSCK REPAIR TABLE dw.src;
CREATE TABLE dw.dim (sk INT, id BIGINT, name STRING, city STRING, `level` TINYINT, digest STRING, version INT, start_dt INT, end_dt INT)
PARTITIONED BY (dp STRING) STORED AS ORC;

SET day=20240228;
DROP TABLE IF EXISTS dw.delta;
CREATE TABLE dw.delta STORED AS PARQUET AS
SELECT coalesce(n.id, o.id) id, n.name, n.city, n.`level`, n.digest, nvl(o.version, 0) + 1 version,
       CASE WHEN o.id IS NULL THEN 'I' WHEN n.id IS NULL THEN 'D' WHEN n.digest <> o.digest THEN 'U' END op
FROM (SELECT s.*, md5(concat_ws('|', name, nvl(city, ''), cast(`level` AS string))) digest FROM dw.src s WHERE dt = ${hiveconf:day}) n
FULL OUTER JOIN (SELECT * FROM dw.dim WHERE dp = 'ACTIVE') o ON (n.id = o.id)
WHERE 1 = 1 AND NOT (n.digest <=> o.digest);

FROM (
  SELECT d.sk, d.id, d.name, d.city, d.`level`, d.digest, d.version, d.start_dt,
         IF(x.op IS NULL, d.end_dt,
            cast(date_format(date_sub(from_unixtime(unix_timestamp('${hiveconf:day}', 'yyyyMMdd'), 'yyyy-MM-dd'), 1), 'yyyyMMdd') AS INT)) end_dt
  FROM dw.dim d LEFT JOIN dw.delta x ON d.id = x.id WHERE d.dp = 'ACTIVE'
  UNION ALL
  SELECT row_number() OVER (ORDER BY x.id) + m.top, x.id, x.name, x.city, x.`level`, x.digest, x.version, ${hiveconf:day}, 99991231
  FROM dw.delta x CROSS JOIN (SELECT coalesce(max(sk), 0) top FROM dw.dim) m WHERE op IN ('I', 'U')
) u
INSERT OVERWRITE TABLE dw.dim PARTITION (dp = 'ACTIVE') SELECT * WHERE end_dt = 99991231 DISTRIBUTE BY rand()
INSERT OVERWRITE TABLE dw.dim PARTITION (dp = 'EXPIRED_${hiveconf:day}') SELECT u.* WHERE end_dt < '99991231';

SET day=20240229;
DROP TABLE IF EXISTS dw.delta;
CREATE TABLE dw.delta STORED AS PARQUET AS
SELECT coalesce(n.id, o.id) id, n.name, n.city, n.`level`, n.digest, nvl(o.version, 0) + 1 version,
       CASE WHEN o.id IS NULL THEN 'I' WHEN n.id IS NULL THEN 'D' WHEN n.digest <> o.digest THEN 'U' END op
FROM (SELECT s.*, md5(concat_ws('|', name, nvl(city, ''), cast(`level` AS string))) digest FROM dw.src s WHERE dt = ${hiveconf:day}) n
FULL OUTER JOIN (SELECT * FROM dw.dim WHERE dp = 'ACTIVE') o ON (n.id = o.id)
WHERE 1 = 1 AND NOT (n.digest <=> o.digest);

FROM (
  SELECT d.sk, d.id, d.name, d.city, d.`level`, d.digest, d.version, d.start_dt,
         IF(x.op IS NULL, d.end_dt,
            cast(date_format(date_sub(from_unixtime(unix_timestamp('${hiveconf:day}', 'yyyyMMdd'), 'yyyy-MM-dd'), 1), 'yyyyMMdd') AS INT)) end_dt
  FROM dw.dim d LEFT JOIN dw.delta x ON d.id = x.id WHERE d.dp = 'ACTIVE'
  UNION ALL
  SELECT row_number() OVER (ORDER BY x.id) + m.top, x.id, x.name, x.city, x.`level`, x.digest, x.version, ${hiveconf:day}, 99991231
  FROM dw.delta x CROSS JOIN (SELECT coalesce(max(sk), 0) top FROM dw.dim) m WHERE op IN ('I', 'U')
) u
INSERT OVERWRITE TABLE dw.dim PARTITION (dp = 'ACTIVE') SELECT * WHERE end_dt = 99991231 DISTRIBUTE BY rand()
INSERT OVERWRITE TABLE dw.dim PARTITION (dp = 'EXPIRED_${hiveconf:day}') SELECT u.* WHERE end_dt < '99991231';

SET day=20240301;
DROP TABLE IF EXISTS dw.delta;
CREATE TABLE dw.delta STORED AS PARQUET AS
SELECT coalesce(n.id, o.id) id, n.name, n.city, n.`level`, n.digest, nvl(o.version, 0) + 1 version,
       CASE WHEN o.id IS NULL THEN 'I' WHEN n.id IS NULL THEN 'D' WHEN n.digest <> o.digest THEN 'U' END op
FROM (SELECT s.*, md5(concat_ws('|', name, nvl(city, ''), cast(`level` AS string))) digest FROM dw.src s WHERE dt = ${hiveconf:day}) n
FULL OUTER JOIN (SELECT * FROM dw.dim WHERE dp = 'ACTIVE') o ON (n.id = o.id)
WHERE 1 = 1 AND NOT (n.digest <=> o.digest);

FROM (
  SELECT d.sk, d.id, d.name, d.city, d.`level`, d.digest, d.version, d.start_dt,
         IF(x.op IS NULL, d.end_dt,
            cast(date_format(date_sub(from_unixtime(unix_timestamp('${hiveconf:day}', 'yyyyMMdd'), 'yyyy-MM-dd'), 1), 'yyyyMMdd') AS INT)) end_dt
  FROM dw.dim d LEFT JOIN dw.delta x ON d.id = x.id WHERE d.dp = 'ACTIVE'
  UNION ALL
  SELECT row_number() OVER (ORDER BY x.id) + m.top, x.id, x.name, x.city, x.`level`, x.digest, x.version, ${hiveconf:day}, 99991231
  FROM dw.delta x CROSS JOIN (SELECT coalesce(max(sk), 0) top FROM dw.dim) m WHERE op IN ('I', 'U')
) u
INSERT OVERWRITE TABLE dw.dim PARTITION (dp = 'ACTIVE') SELECT * WHERE end_dt = 99991231 DISTRIBUTE BY rand()
INSERT OVERWRITE TABLE dw.dim PARTITION (dp = 'EXPIRED_${hiveconf:day}') SELECT u.* WHERE end_dt < '99991231';

SELECT * FROM dw.dim ORDER BY id, start_dt;
SELECT 'on leap day', id, city FROM dw.dim WHERE '20240229' BETWEEN start_dt AND end_dt ORDER BY id;
