-- CHAR and VARCHAR beyond their tables, and how DECIMAL constants and seeded draws are printed.
create external table codes (id int, c char(4), c6 char(6), v varchar(5), s string, d decimal(10,2))
row format delimited fields terminated by ',' location '${dir}/files/codes';

select 'padded', *, '|' from codes;
select 'compared', id, c = s, c = v, c = c6, c = 'ab', c = 'ab  ', 'ab ' = c, c < 'ab ', c <> 'ab ', c <=> 'ab ',
  c = 'ab  x', v = 'ab', v = 'ab  ' from codes;
select 'as a string', id, c in ('ab  ', 'x'), c like 'ab', c between 'ab ' and 'b', case c when 'ab ' then 1 else 0 end,
  concat(c, '|'), length(c), cast('ab' as char(4)) = 'ab  ' from codes;
select 'filtered', id from (select id, c as code from codes) q where q.code = 'ab ';
select 'passed on', cast(s as char(3)), coalesce(c, c), coalesce(c, 'x'), coalesce(c, c6), if(id > 1, c, null),
  case when id > 1 then c end, greatest(c, c), cast(c as string), '|' from codes;
select 'hashed', hash(c), hash(v), hash(s), hash(id, cast(s as varchar(1))) from codes;
select 'grouped', c, max(c6), count(*) from codes group by c order by c desc;
select 'window', id, lag(c) over (order by id), '|' from codes order by id;
select 'union', a, b, '|'
from (select c a, c b from codes where id = 1 union all select c6 a, s b from codes where id = 1) u;

create view copied (k, code, name, cut, mixed) as select id, c, v, cast(s as char(3)), coalesce(c, c6) from codes;
describe copied;
create table kept as select * from copied;
describe kept;
select 'kept', *, '|' from kept;

select 'constants', cast(7 as decimal(10,2)), cast('7.50' as decimal(10,3)), cast(0 as decimal(5,2)), cast(700 as decimal(5,2));
select 'beside columns', x, d, if(id = 1, x, d) from (select id, d, cast(7 as decimal(10,2)) x from codes) q where id < 3;
select 'chosen', coalesce(1.5, d), nvl(2, d), coalesce(null, 1.5, d), if(true, 1.5, d), if(false, d, 1.5), -coalesce(1.5, d),
  case 1 when 1 then 1.5 else d end, case when true then 1.5 when id = 1 then d end,
  case when true then 1.5 else d end, case when 1 = 0 then d else 1.5 end, coalesce(1.5, 2.25) from codes where id = 1;
select 'lateral view', cast(7 as decimal(10,2)), n from codes lateral view explode(array(id)) e as n limit 1;
select 'sorted', cast(7 as decimal(10,2)), id from codes order by id limit 1;
select 'counted', cast(7 as decimal(10,2)), count(*) from codes;

select 'draws', case when rand(3) < 0.5 then id end, if(rand(3) < 0.5, s, 'high'),
  case when rand(3) < 0.07 then id when rand(3) < 0.5 then -id else 0 end from codes;
