-- Keys, aggregates and windows that differ only in their brackets, or deep inside.
create external table flags (a int, b int, c int, p boolean, q boolean, r boolean)
row format delimited fields terminated by ',' location '${dir}/files/flags';

select 'arithmetic', (a + b) * c x, a + b * c y, count(*) from flags group by (a + b) * c, a + b * c order by x, y;
select 'logic', p and (q or r) x, (p and q) or r y, not (p and q) z, (not p) and q w, count(*) from flags
group by p and (q or r), (p and q) or r, not (p and q), (not p) and q having ((p and q) or r) or count(*) > 0
order by x, y, z, w;
select 'rollup', p and (q or r) x, (p and q) or r y, count(*) from flags
group by p and (q or r), (p and q) or r with rollup order by x, y;
select 'aggregates', sum(if(p and (q or r), a, 0)), sum(if((p and q) or r, a, 0)),
  max((a = b) is null), max(p = (q is null)), max((p = q) is null),
  max(concat(string(a), '"),Utf8("')), max(concat(string(a), '', '')) from flags;
select 'windows', a, count(*) over (partition by p and (q or r)), count(*) over (partition by p and q or r),
  row_number() over (partition by not (p and q) order by a), row_number() over (partition by not p and q order by a),
  lag(p and (q or r)) over (order by a), lag((p and q) or r) over (order by a) from flags order by a;
select 'deep', a+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 x, b+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 y,
  sum(a+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+2), sum(c+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+2) from flags
group by a+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1, b+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 order by x;
select 'join', l.a, m.a from flags l join flags m on (l.p and (l.q or l.r)) = m.p and (l.p and l.q or l.r) = m.q
order by l.a, m.a;
select 'deep join', l.a, m.a from flags l join flags m
on l.a+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 = m.b+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1
where l.b+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 = m.a+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1+1 order by l.a;
