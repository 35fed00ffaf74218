//! Seeded mutation fuzzers: whatever the text, reading it ends, without a panic, in statements and
//! errors that point into that text.
//!
//! Each runs a fixed number of rounds, or for `LALIAN_FUZZ_SECONDS` if that is set.

use std::fs;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::tests::{on_big_stack, plan, read_with};
use super::{Script, Statement, Variables};
use crate::error::{Error, Place};

const QUICK_ROUNDS: u64 = 1_500;
const HANG: Duration = Duration::from_secs(30);

const MARKS: &[&str] = &[
    ";",
    "'",
    "\"",
    "`",
    "\\",
    "\\;",
    "--",
    "/*",
    "*/",
    "${",
    "}",
    "${a}",
    "${loop}",
    "${hivevar:${which}}",
    "${quote}",
    "${empty}",
    "\n",
    "\r\n",
    "\u{a0}",
    "\u{feff}",
    "\0",
    "中",
    "；",
    "😀",
    "İ",
    "set ",
    "=",
    "!",
    "\\u",
    "\\1",
    "(",
    ")",
    ",",
    ".",
    "<",
    ">",
    ":",
    "[",
    "]",
    "*",
    "-",
    "1e",
    "0",
    "99999999999999999999",
    "1.5BD",
];

/// The statements that the conformance cases do not have.
const MORE_DDL: &str = "
    create temporary external table if not exists a.b (x map<string,array<struct<p:int comment 'c',q:char(3)>>>,
      y decimal(38,18), constraint k primary key (y) disable novalidate) clustered by (y) sorted by (y desc)
      into 4 buckets stored as inputformat 'i' outputformat 'o';
    create database d comment 'c' location '/d' with dbproperties ('a'='b');
    alter database d set dbproperties ('a'='b');
    alter table t change column a b varchar(9) comment 'c' after d cascade;
    alter table t replace columns (a double precision) restrict;
    alter table t partition (a=1, b=date '2024-01-01') rename to partition (a=-2, b='x');
    alter table t set serde 's' with serdeproperties ('a'='b');
    alter table t unset tblproperties if exists ('a');
    alter table t partition (a='x') set fileformat orc;
    alter view v as select 1;
    analyze table t partition (dt) compute statistics for columns a, b;
    describe formatted t partition (a='1') c; describe function extended +; describe database extended d;
    show create table t; show tblproperties t ('a'); show columns in t from d; show functions like 'a*';
    explain extended msck repair table t sync partitions;";

const MORE_QUERIES: &str = "
    select id, count(*), grouping__id from t group by id, name grouping sets ((id, name), id, ()) having id > 1;
    select t.*, e.x from t lateral view outer explode(tags) e as x left semi join u on t.id = u.id limit 1, 2;
    with c as (select * from v) select pos.x, tags[0], sum(id) over w from t join c using (id)
      window w as (distribute by id sort by name desc rows between 1 preceding and current row) order by 1;
    select id from t where id in (select id from u) and not exists (select 1 from u where u.id = t.id)
      union all select 1.5 intersect all (select id from u order by day limit 3) cluster by id;
    select distinct case id when 1 then 'a' else cast(dt as date) end c, (id, name) in ((1, 'a')) from t order by c;
    select posexplode(split(name, ',')) as (p, v) from t where dt between '1' and '2' sort by p;
    from t insert overwrite table u select id, date '2024-01-01' + interval '1' day insert into t select 1, 2;
    insert into u values (1, null), (-2, 'x');";

fn variables() -> Variables {
    let mut variables = Variables::default();
    for (name, value) in [
        ("a", "甲 ${dir}"),
        ("loop", "${loop}"),
        ("which", "a"),
        ("quote", "'"),
        ("empty", ""),
        ("dir", "/d"),
    ] {
        variables.set_var(name, value);
    }
    variables
}

fn scripts() -> Vec<String> {
    let cases = fs::read_dir("tests/cases").unwrap();
    let mut scripts: Vec<_> = cases
        .filter_map(|case| fs::read_to_string(case.unwrap().path().join("script.sql")).ok())
        .collect();
    scripts.sort();
    scripts
}

/// The text of each statement of `scripts` that is `wanted`.
fn statements(scripts: &[String], wanted: fn(&Statement) -> bool) -> Vec<String> {
    let all = scripts
        .iter()
        .flat_map(|script| read_with(script, &variables()))
        .flatten();
    all.filter(|parsed| wanted(&parsed.statement))
        .map(|parsed| parsed.sql)
        .collect()
}

/// Words, and every other character by itself.
fn pieces(text: &str) -> Vec<&str> {
    let parts = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let split = |part: &'_ str| {
        part.trim_end_matches(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .len()
    };
    parts
        .flat_map(|part| <[_; 2]>::from(part.split_at(split(part))))
        .filter(|piece| !piece.is_empty())
        .collect()
}

fn mutate(corpus: &[Vec<&str>], rng: &mut StdRng) -> String {
    let mut text = corpus.choose(rng).unwrap().clone();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=text.len());
        let end = text.len().min(start + rng.random_range(0..4));
        let other = corpus.choose(rng).unwrap();
        let with = match rng.random_range(0..16) {
            0..4 => Vec::new(),
            4..8 => vec![*MARKS.choose(rng).unwrap()],
            8..14 => other[rng.random_range(0..other.len())..]
                .iter()
                .copied()
                .take(rng.random_range(1..6))
                .collect(),
            14 => text[start..end].repeat(rng.random_range(2..600)),
            _ => {
                text.truncate(end);
                continue;
            }
        };
        text.splice(start..end, with);
    }
    text.concat()
}

/// Gives `check` mutants of `corpus`, and fails with the one on which it panics or hangs.
fn fuzz(corpus: Vec<String>, check: fn(&str)) {
    let seconds = std::env::var("LALIAN_FUZZ_SECONDS")
        .ok()
        .map(|seconds| seconds.parse().unwrap());
    let deadline = seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let (sender, receiver) = mpsc::sync_channel(1024);
    let worker = on_big_stack(move || {
        let corpus: Vec<_> = corpus.iter().map(|text| pieces(text)).collect();
        for round in (0..)
            .take_while(|round| deadline.map_or(*round < QUICK_ROUNDS, |end| Instant::now() < end))
        {
            let text = mutate(&corpus, &mut StdRng::seed_from_u64(round));
            sender.send(text.clone()).unwrap();
            check(&text);
        }
    });
    let (mut last, mut rounds) = (String::new(), 0);
    let ending = loop {
        match receiver.recv_timeout(HANG) {
            Ok(text) => (last, rounds) = (text, rounds + 1),
            Err(ending) => break ending,
        }
    };
    assert_ne!(
        ending,
        RecvTimeoutError::Timeout,
        "round {rounds} hangs on {last:?}"
    );
    assert!(worker.join().is_ok(), "round {rounds} fails on {last:?}");
    println!("{rounds} rounds");
}

fn assert_within(place: &Place) {
    assert!(
        place.source.text.get(place.range.clone()).is_some(),
        "{:?}",
        place.range
    );
}

fn assert_placed(error: &Error) {
    match error {
        Error::Sql(error) => assert_within(error.place.as_ref().unwrap()),
        other => panic!("{other}"),
    }
}

fn check_reading(text: &str) {
    let mut end = 0;
    for read in read_with(text, &variables()) {
        match read {
            Ok(parsed) => {
                assert_within(&parsed.place);
                assert!(end <= parsed.place.range.start);
                end = parsed.place.range.end;
            }
            Err(error) => assert_placed(&error),
        }
    }
}

#[test]
fn the_splitter_survives_any_script() {
    let scripts = scripts();
    let lines: Vec<_> = scripts
        .iter()
        .flat_map(|script| script.split_inclusive('\n'))
        .collect();
    fuzz(lines.chunks(6).map(<[_]>::concat).collect(), |text| {
        check_reading(text);
        // What is complete ends outside quotes and comments, so a further statement stands alone.
        if Script::is_complete(text) {
            let last = read_with(&format!("{text}\nuse z"), &variables())
                .pop()
                .unwrap()
                .unwrap();
            assert_eq!(last.sql, "use z");
        }
    });
}

#[test]
fn the_ddl_parser_survives_any_statement() {
    assert!(read_with(MORE_DDL, &variables()).iter().all(Result::is_ok));
    let mut scripts = scripts();
    scripts.extend(std::iter::repeat_n(MORE_DDL.to_owned(), 4));
    fuzz(
        statements(&scripts, |s| {
            !matches!(s, Statement::Query(_) | Statement::Set { .. })
        }),
        check_reading,
    );
}

#[test]
fn the_planner_survives_any_query() {
    plan(MORE_QUERIES).unwrap();
    fuzz(statements(&[MORE_QUERIES.to_owned()], |_| true), |text| {
        if let Err(error) = plan(text) {
            assert_placed(&error);
        }
    });
}
