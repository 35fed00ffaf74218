//! A day that runs incrementally gives the table of the plain plan, whatever the SQL.
//!
//! Here are a project with random days, and the means to build it both ways.

mod columns;
mod days;
mod forms;

use std::fs;
use std::os::unix::fs::MetadataExt;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Ran, Sandbox};

const DAYS: u32 = 7;
const TODAY: &str = "(select * from feed where dt = '${dt}')";
const OLD: &str = "(select * from hist where dt = '${prev_dt}')";
const ON: &str = "h.a = t.a and h.b = t.b";
const NEW: &str = "select a, b, v, 1, dt, '9999-12-31' from feed where dt = '${dt}'";
const VERSIONS: &str = "(select a, b, v, 1 n, dt s from feed where dt = '${dt}'
    union all select a, b, v, n, s from hist where dt = '${prev_dt}') u";
const LAG: &str = "lag(date_sub(s, 1), 1, '9999-12-31') over (partition by a, b order by s desc)";
const CLOSE: &str = "if(t.a is not null and h.e = '9999-12-31', date_sub('${dt}', 1), h.e)";

/// What `explain` says of each way.
const BY_KEY: &str = "only the open rows of the day's keys";
const ALL_OPEN: &str = "All open rows go through the query";
const PLAIN: &str = "Runs the plain plan";

fn lag_form() -> String {
    format!("select a, b, v, n, s, {LAG} from {VERSIONS}")
}

fn join_form() -> String {
    format!(
        "select h.a, h.b, h.v, h.n, h.s, {CLOSE} from {OLD} h left join {TODAY} t on {ON} union all {NEW}"
    )
}

fn closed_and(open: &str) -> String {
    let live = "(select * from hist where dt = '${prev_dt}' and e = '9999-12-31')";
    format!(
        "select a, b, v, n, s, e from {OLD} c where e < '9999-12-31' union all {}",
        open.replace("LIVE", live)
    )
}

fn overwrite(query: &str) -> String {
    format!("insert overwrite table hist partition (dt = '${{dt}}') {query}")
}

/// A project whose feed has random rows on each day, some with NULLs, and no key twice.
fn project(seed: u64, merge: &str, settings: &str) -> Sandbox {
    let (sandbox, mut random) = (Sandbox::new(), StdRng::seed_from_u64(seed));
    for day in 1..=DAYS {
        let share = if day == 1 {
            0.8
        } else {
            [0.0, 0.05, 0.05, 0.4][random.random_range(0..4)]
        };
        let mut lines = String::new();
        for key in 0..60 {
            if random.random_bool(share) || key == day {
                lines += &format!(
                    "{},{},{}\n",
                    key / 3,
                    key % 3,
                    ["x", "y", "\\N"][random.random_range(0..3)]
                );
            }
        }
        sandbox.write(format!("warehouse/feed/dt=2024-03-0{day}/rows"), lines);
        sandbox.write(
            format!("warehouse/names/dt=2024-03-0{day}/rows"),
            format!("x,x{day}\n"),
        );
    }
    let pipeline = "[pipeline.p]\nsources = ['feed']\ntarget = 'hist'\nkey = ['a', 'b']\nstart = 's'\nend = 'e'\n\
        open_end = '9999-12-31'\nday_partition = 'dt'\nmax_deleted = 1.0\n";
    let first = "(select a, b, v, 1 n, dt s from feed where dt <= '${dt}') u";
    sandbox
        .write("lalian.toml", format!("{pipeline}{settings}"))
        .write("sql/p/init.sql", overwrite(&lag_form().replace(VERSIONS, first)))
        .write("sql/p/merge.sql", if merge.starts_with("select") { overwrite(merge) } else { merge.to_owned() })
        .write(
            "sql/tables.sql",
            "create table feed (a string, b int, v string) partitioned by (dt string) row format delimited fields terminated by ',';
             create table names (v string, name string) partitioned by (dt string) row format delimited fields terminated by ',';
             create table hist (a string, b int, v string, n int, s string, e string) partitioned by (dt string) stored as parquet",
        );
    sandbox
}

/// Batches so small that these few rows are kept in several files.
fn run_fast(sandbox: &Sandbox, options: &[&str]) -> Ran {
    sandbox.lalian(&[&["run", "--hiveconf", "lalian.batch.rows=16"], options].concat())
}

/// The exit code, each day's counts, and the rows of every day.
fn outcome(sandbox: &Sandbox, ran: &Ran) -> (Option<i32>, Vec<String>, Vec<String>) {
    let counts = ran
        .stderr
        .lines()
        .filter_map(|line| Some(line.split_once("versions opened")?.1.to_owned()));
    (
        ran.code,
        counts.collect(),
        sandbox.sql("select * from hist").sorted_rows(),
    )
}

/// Builds the days of a [`project`] [`both_ways`].
#[track_caller]
fn same_both_ways(
    seed: u64,
    merge: &str,
    settings: &str,
    meanwhile: impl Fn(&Sandbox),
) -> (Sandbox, Ran) {
    both_ways(|| project(seed, merge, settings), meanwhile)
}

/// Builds the same days incrementally and by the plain plan, with `meanwhile` after the fourth.
/// Gives the fast project, and what its runs said.
#[track_caller]
fn both_ways(make: impl Fn() -> Sandbox, meanwhile: impl Fn(&Sandbox)) -> (Sandbox, Ran) {
    let [(fast, ran), (plain, ran_plain)] = [true, false].map(|is_fast| {
        let (sandbox, setting) = (make(), format!("lalian.optimize={is_fast}"));
        let run =
            |options: &[&str]| run_fast(&sandbox, &[options, &["--hiveconf", &setting]].concat());
        let early = run(&["--through", "2024-03-04"]);
        meanwhile(&sandbox);
        let late = run(&[]);
        assert!(matches!(late.code, Some(0 | 2 | 3)), "{}", late.stderr);
        let stderr = early.stderr + &late.stderr;
        (sandbox, Ran { stderr, ..late })
    });
    let merge = fast.read("sql/p/merge.sql");
    assert_eq!(outcome(&fast, &ran), outcome(&plain, &ran_plain), "{merge}");
    (fast, ran)
}

/// Replaces the rows of a day of the feed, which are separated by spaces.
fn deliver(sandbox: &Sandbox, day: u32, rows: &str) {
    let path = format!("warehouse/feed/dt=2024-03-0{day}/rows");
    sandbox.write(path, rows.replace(' ', "\n") + "\n");
}

/// How many files of the last day are also files of the day before.
fn linked(sandbox: &Sandbox) -> usize {
    let inodes = |day: u32| -> Vec<_> {
        let entries =
            fs::read_dir(sandbox.path(format!("warehouse/hist/dt=2024-03-0{day}"))).unwrap();
        entries
            .map(|entry| entry.unwrap().metadata().unwrap().ino())
            .collect()
    };
    inodes(DAYS)
        .iter()
        .filter(|inode| inodes(DAYS - 1).contains(inode))
        .count()
}

#[track_caller]
fn takes(way: &str, seed: u64, merge: &str) {
    went(way, same_both_ways(seed, merge, "", |_| {}));
}

/// Asserts that every day was built, and that the days go this `way`.
#[track_caller]
fn went(way: &str, (sandbox, ran): (Sandbox, Ran)) -> Sandbox {
    ran.ok();
    sandbox.lalian(&["explain"]).ok().prints(way);
    assert!(linked(&sandbox) > 0, "{}", sandbox.read("sql/p/merge.sql"));
    sandbox
}
