-- Each kind of join and subquery, with NULL keys and keys of different types.
set hive.strict.checks.cartesian.product=false;
set hive.auto.convert.join=false;
create external table boats (id int, port string, sort int, flags array<string>, built date)
row format delimited fields terminated by ',' collection items terminated by '|' location '${dir}/files/boats';
create external table trips (id bigint, code string, hours int)
row format delimited fields terminated by ',' location '${dir}/files/trips';

select 'right', b.id, t.id, hours from boats b right outer join trips t on b.id = t.id and b.sort > 20 order by hours;
select /*+ mapjoin(t) */ 'text key', b.id, code from boats b join trips t on b.id = t.code order by code;
select 'semi', b.* from boats b left semi join trips t on (b.id = t.id and t.hours > 1);
select 'comma', boats.id, hours from boats, trips where boats.id = trips.id order by hours desc;
select 'cross', count(*) from boats cross join trips;
select 'null-safe', b.id, t.hours from boats b join trips t on b.sort <=> t.id;
select 'same names', a.id, b.id, nvl(a.port, b.port) port from boats a full join boats b on a.id = b.id + 4 order by 2, 3;
select 'in', id from boats where id in (select code from trips) order by id;
select 'not in with null', count(*) from boats where id not in (select id from trips);
select 'not in', b.id from boats b where b.id not in (select t.id from trips t where t.id is not null) order by id;
select 'exists', id from boats b where exists (select * from trips t where t.id = b.id and t.hours is null);
with late as (select id from early where id > 1), early as (select id from boats where id < 3)
select 'later cte', * from late;
with boats as (select 7 as id) select 'cte hides table', x.id, y.id from boats x join boats y on x.id = y.id;
from (from trips select id, hours where hours > 4) t select 'from first', t.hours order by hours;
select 'limit', id from boats order by id desc limit 1, 2;
select 'inner limit', max(id) from (select id, built from boats order by built limit 2) t;
