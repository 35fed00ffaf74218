//! Our window operator and per-distinct evaluation give the rows of the plain plan.

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::Sandbox;

/// Each shows only what ties leave determined: rows that tie trade their values among themselves.
const QUERIES: [&str; 15] = [
    "k, dt, lag(date_add(dt, -1), 1, '9999-12-31') over (partition by k order by dt desc) from t",
    "k, dt, lead(dt) over (partition by k order by dt), lead(year(dt), 1, 0) over (partition by k order by dt) from t where n <> 1",
    "k, n, dt, lag(dt) over (partition by k, n order by dt) from t",
    "k, dt, lag(dt, 2) over (partition by k order by dt), lead(dt, 0) over (partition by k order by dt) from t",
    "k, n, lag(n, 1, -1) over (partition by k order by n desc), lag(n, 3) over (partition by k order by n desc) from t",
    "n, k, row_number() over (partition by n order by k) from t",
    "k, n, v, rank() over (partition by k order by n, v desc), dense_rank() over (partition by k order by n, v desc) from t",
    "k, id, lead(v, 1, k) over (partition by upper(k) order by id), sum(n) over (partition by k) from t",
    "k, id from (select k, id, row_number() over (partition by k order by n, id) r from t) x where r = 2",
    "id, concat(upper(v), '!'), if(n > 0, length(k), datediff(dt, '2024-01-01')) from t where nvl(substr(v, 1, 1), 'a') < 'c'",
    "id, sum(n) over w, count(v) over w, count(*) over w, min(v) over w, max(n) over w from t window w as (partition by k order by n, dt desc)",
    "id, sum(n / 4) over w, sum(cast(n as decimal(5,2))) over w, avg(cast(n as decimal(5,2))) over w, max(v) over w from t window w as (partition by k)",
    "id, first_value(v) over w, first_value(v, true) over w, last_value(n) over w, last_value(n, true) over w, sum(n) over w from t window w as (partition by k order by id rows unbounded preceding)",
    "id, last_value(v, true) over w, min(dt) over w, sum(n) over (partition by k order by id rows 1 preceding) from t window w as (partition by k order by id rows between unbounded preceding and unbounded following)",
    "id, coalesce(v, cast(to_date(dt) as timestamp), 'none') from t",
];

/// A table of `rows` rows over a few days, with NULLs and ties in every column but `id`.
fn table(seed: u64, rows: u32, keys: u32) -> Sandbox {
    let (sandbox, mut random) = (Sandbox::new(), StdRng::seed_from_u64(seed));
    let mut days = vec![String::new(); 6];
    for id in 0..rows {
        let mut pick = |prefix: &str, count| match random.random_range(0..=count) {
            0 => "\\N".to_owned(),
            value => format!("{prefix}{}", value - 1),
        };
        let line = format!(
            "{id},{},{},{}\n",
            pick("key", keys),
            pick("", 3),
            pick(["a", "d"][id as usize % 2], 2)
        );
        days[random.random_range(0..6)].push_str(&line);
    }
    for (day, lines) in days.iter().enumerate() {
        let name = if day == 0 {
            "__HIVE_DEFAULT_PARTITION__".to_owned()
        } else {
            format!("2024-03-0{day}")
        };
        sandbox.write(format!("warehouse/t/dt={name}/rows"), lines);
    }
    sandbox.write("lalian.toml", "").write(
        "sql/t.sql",
        "create table t (id int, k string, n int, v string) partitioned by (dt string) row format delimited fields terminated by ','",
    );
    sandbox
}

fn rows(sandbox: &Sandbox, queries: &[&str], options: &[&str]) -> Vec<String> {
    let script: Vec<_> = queries
        .iter()
        .enumerate()
        .map(|(number, query)| format!("select {number}, {query};"))
        .collect();
    sandbox
        .lalian(&[&["sql", "-e", &script.concat()], options].concat())
        .sorted_rows()
}

#[test]
fn the_tuned_plan_equals_the_plain_one_across_batches() {
    for (seed, count, keys) in [(1, 0, 1), (2, 40, 3), (3, 300, 60)] {
        let sandbox = table(seed, count, keys);
        let plain = rows(&sandbox, &QUERIES, &["--hiveconf", "lalian.optimize=false"]);
        assert_eq!(plain.is_empty(), count == 0);
        for batch in [
            "lalian.batch.rows=1",
            "lalian.batch.rows=7",
            "lalian.batch.rows=8192",
        ] {
            assert_eq!(
                rows(&sandbox, &QUERIES, &["--hiveconf", batch, "--threads", "3"]),
                plain,
                "seed {seed}, {batch}"
            );
        }
    }
}

#[test]
fn both_ways_give_the_same_rows_when_memory_runs_out() {
    let (sandbox, queries) = (table(4, 50_000, 50_000), [QUERIES[0], QUERIES[4]]);
    for (query, way) in queries.iter().zip(["way=sweep", "way=buckets"]) {
        sandbox
            .sql(&format!("explain select {query}"))
            .ok()
            .prints(way);
    }
    let tight = rows(
        &sandbox,
        &queries,
        &[
            "--hiveconf",
            "lalian.batch.rows=512",
            "--memory",
            "1MB",
            "--threads",
            "2",
        ],
    );
    assert!(tight == rows(&sandbox, &queries, &["--hiveconf", "lalian.optimize=false"]));
}
