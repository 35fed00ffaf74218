-- GROUP BY in all its forms, what names mean in HAVING and ORDER BY, UNION and VALUES.
create external table boats (id int, port string, sort int, flags array<string>, built date)
row format delimited fields terminated by ',' collection items terminated by '|' location '${dir}/files/boats';

select 'rollup', port, sort, count(*), grouping__id g from boats where id > 2 group by port, sort with rollup order by g, port;
select 'cube', port, sort, grouping(port) a, grouping(sort) b from boats where id = 1 group by cube (port, sort) order by a, b;
select 'sets', port, year(built) y, sum(sort) s, grouping__id g from boats
group by port, year(built) grouping sets (port, (year(built)), ()) order by g, port;
select 'expression key', concat(substr(port, 1, 1), '!') k, count(distinct sort) n from boats group by substr(port, 1, 1) having n > 0 order by n desc;
select 'key before alias', max(id) as sort from boats group by sort having sort = 10;
select 'constant key', count(*) from boats group by 1;
select 'no rows', count(*) from boats where id > 9 group by 'x';
select 'alias before column', -id as id from boats where id < 3 order by id;
select distinct 'distinct', port, port from boats order by 2 desc;
set hive.groupby.position.alias=true;
select 'position', upper(port), min(id) m from boats group by 1, 2 order by m;

select 'widened' w, id n from boats where id = 1 union all select 'widened', 2.5 union all select 'widened', null order by n;
select 'moments' w, built m from boats where id = 1 union all select 'moments', timestamp '2024-01-01 08:00:00' order by m;
select port from boats union select 'west' order by port;
select 'mixed', count(*) from (select 1 n union all select 1 union select 1 union all select 1) t;

create table typed (s string, n int, b boolean, d date);
insert into typed values (1.10, '02', true, '2024-02-29'), (007, -3.9, false, null), ('x', null, null, 'never');
select 'values', * from typed order by s;
set hive.support.quoted.identifiers=none;
select 'pattern', `(flags|built)?+.+` from boats where id = 1;
