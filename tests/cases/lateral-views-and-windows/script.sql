-- Table functions, windows in each of Hive's spellings, and the order that a sorted subquery gives.
set hive.auto.convert.join=false;
create external table boats (id int, port string, sort int, flags array<string>, built date)
row format delimited fields terminated by ',' collection items terminated by '|' location '${dir}/files/boats';

select 'explode', id, flag from boats lateral view explode(flags) f as flag where id < 4;
select 'outer', id, f.col from boats lateral view outer explode(flags) f where id > 2;
select 'two views', b.id, p.*, k, v from boats b
lateral view posexplode(flags) p as n, flag lateral view explode(map(p.flag, n)) m as k, v where id = 1;
select 'same name', b.id, e.id from boats b lateral view explode(array(7)) e as id where b.id = 1;
select * from boats lateral view json_tuple('{"a":1}', 'a', 'b') j as a, b where id = 2;
select explode(flags) as flag from boats where id = 4;
select posexplode(split('x,y', ',')) as (n, part);
select 'stacked', s.* from (select stack(2, 'a', 1, 'b', 2) as (k, v)) s;
select 'fields', s.p.x, q.y, q from (select named_struct('x', id) p, array(named_struct('y', port)) q from boats where id = 1) s;

select 'windows', id,
  row_number() over (distribute by port sort by sort desc, id),
  sum(sort) over (order by sort),
  sum(sort) over (order by id rows between 1 preceding and 1 following),
  count(*) over (order by sort range between 10 preceding and current row),
  max(id) over (),
  lag(id, 1, -1) over w, last_value(id) over (w rows between current row and unbounded following)
from boats window w as (partition by port order by built) order by id;
select 'over groups', port, sum(id) n, rank() over (order by sum(id) desc) from boats group by port order by n;

select 'collected', port, concat_ws('>', collect_list(cast(id as string))), collect_set(id)
from (select * from boats distribute by port sort by port, built desc) t group by port order by port;
select 'sort by', id, sort from boats sort by sort desc, id;
select 'cluster by', built from boats where id < 4 cluster by built;
select 'nulls last', sort from boats where id > 3 order by sort nulls last;
