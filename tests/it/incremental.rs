//! A day that runs incrementally gives the table of the plain plan, whatever the SQL.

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

/// Builds the same days both ways, with `meanwhile` after the fourth, and gives the fast project.
#[track_caller]
fn same_both_ways(
    seed: u64,
    merge: &str,
    settings: &str,
    meanwhile: impl Fn(&Sandbox),
) -> (Sandbox, Option<i32>) {
    let [fast, plain] = [true, false].map(|is_fast| {
        let sandbox = project(seed, merge, settings);
        let run = |options: &[&str]| {
            run_fast(
                &sandbox,
                &[
                    options,
                    &["--hiveconf", &format!("lalian.optimize={is_fast}")],
                ]
                .concat(),
            )
        };
        let early = run(&["--through", "2024-03-04"]);
        meanwhile(&sandbox);
        let late = run(&[]);
        assert!(matches!(late.code, Some(0 | 3)), "{merge}\n{}", late.stderr);
        let ran = Ran {
            stderr: early.stderr + &late.stderr,
            ..late
        };
        (outcome(&sandbox, &ran), sandbox)
    });
    assert_eq!(fast.0, plain.0, "seed {seed}: {merge}");
    (fast.1, fast.0.0)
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
    let (sandbox, code) = same_both_ways(seed, merge, "", |_| {});
    assert_eq!(code, Some(0), "{merge}");
    sandbox.lalian(&["explain"]).ok().prints(way);
    assert!(linked(&sandbox) > 0, "{merge}");
}

#[test]
fn window_forms_run_by_key() {
    let lead = "nvl(date_sub(lead(s) over (partition by b, a order by s), 1), '9999-12-31')";
    let ranked = "select a, b, v, n, s, if(r = 1, '9999-12-31', date_sub('${dt}', 1)) from (
        select *, row_number() over (partition by a, b order by s desc) r from (
        select a, b, v, n, s from LIVE l union select a, b, v, 1 n, dt s from feed where dt = '${dt}') u) w";
    let open_only = lag_form()
        .replace("hist where dt = '${prev_dt}'", "LIVE l")
        .replace(LAG, &format!("cast({LAG} as string)"));
    for (seed, merge) in (10..).zip([
        lag_form(),
        lag_form(),
        lag_form().replace(LAG, lead),
        closed_and(ranked),
        closed_and(&open_only),
    ]) {
        takes(BY_KEY, seed, &merge);
    }
}

#[test]
fn join_forms_run_by_key() {
    let flipped = join_form().replace(
        &format!("{OLD} h left join {TODAY} t"),
        &format!("{TODAY} t right join {OLD} h"),
    );
    let flagged = join_form().replace(
        "h.n,",
        "case when t.b is not null and h.e > '2999-01-01' then 0 else h.n end,",
    );
    let full = format!(
        "select nvl(t.a, h.a), nvl(t.b, h.b), if(t.a is null, h.v, t.v), if(t.a is null, h.n, nvl(h.n, 0) + 1), nvl(t.dt, h.s), '9999-12-31'
         from LIVE h full join {TODAY} t on {ON}
         union all select h.a, h.b, h.v, h.n, h.s, cast(date_sub('${{dt}}', 1) as string) from LIVE h join {TODAY} t on {ON}"
    );
    let scratch = format!(
        "drop table if exists tmp; create table tmp (a string, b int, v string, n int, s string, e string) stored as parquet;
         insert overwrite table tmp {}; {}",
        join_form(),
        overwrite("select * from tmp")
    );
    let dynamic = format!(
        "insert overwrite table hist partition (dt) select *, '${{dt}}' from ({}) x",
        join_form()
    );
    for (seed, merge) in (20..).zip([
        join_form(),
        join_form(),
        flipped,
        flagged,
        closed_and(&full),
        scratch,
        dynamic,
    ]) {
        takes(BY_KEY, seed, &merge);
    }
}

#[test]
fn an_export_links_its_closed_rows() {
    let export = format!(
        "select nvl(h.a, t.a), nvl(h.b, t.b), nvl(h.v, t.v), 1, nvl(h.s, t.dt), if(t.dt is null, date_sub('${{dt}}', 1), '9999-12-31')
         from LIVE h full join {TODAY} t on {ON} and h.v <=> t.v"
    );
    takes(ALL_OPEN, 30, &closed_and(&export));
}

#[test]
fn what_cannot_be_proved_runs_plain_and_says_why() {
    let renamed = join_form().replace("h.v,", "nvl(m.name, h.v),").replace(
        " union all",
        " left join (select * from names where dt = '${dt}') m on m.v = h.v union all",
    );
    let variants = [
        (lag_form().replace("1), 1,", "1), 2,"), "LAG by 1"),
        (
            lag_form().replacen(
                "v, n, s,",
                "v, count(*) over (partition by a, b order by s), s,",
                1,
            ),
            "window",
        ),
        (
            lag_form().replace("partition by a, b", "partition by a"),
            "exactly the key",
        ),
        (renamed, "something other than its key"),
        (
            join_form().replace(" union all", " where h.e >= date_sub('${dt}', 2) union all"),
            "filter",
        ),
        (
            format!("select * from ({}) x where v = 'x'", lag_form()),
            "filter",
        ),
        (
            join_form().replace("h.a = t.a", "h.a = cast(t.a as int)"),
            "something other than its key",
        ),
        (
            join_form().replace("h.n,", "if(current_date > '2000-01-01', h.n, 0),"),
            "current_date()",
        ),
        (
            join_form().replace("h.n,", "if(rand() < 2, h.n, 0),"),
            "rand()",
        ),
        (
            join_form().replace("h.v,", "concat(h.v, '+'),"),
            "may change `v`",
        ),
    ];
    for (seed, (merge, cause)) in (40..).zip(variants) {
        same_both_ways(seed, &merge, "allow_purge = true", |_| {});
        // An audit stops some of these at once, and the cause is then told for a history that has closed rows.
        let told = project(seed, &merge, "allow_purge = true\ninit_day = 'last'");
        run_fast(&told, &[]).ok();
        told.lalian(&["explain"]).ok().prints(PLAIN).prints(cause);
    }
}

#[test]
fn an_edit_between_days_reaches_the_old_rows() {
    let (sandbox, code) = same_both_ways(60, &lag_form(), "end_inclusive = false", |sandbox| {
        sandbox.edit("sql/p/merge.sql", "date_sub(s, 1)", "date_sub(s, 0)");
    });
    assert_eq!(code, Some(0));
    let ends_on_first_day = |day| {
        sandbox
            .rows(&format!(
                "select a from hist where dt = '{day}' and e = '2024-03-01'"
            ))
            .len()
    };
    assert!(ends_on_first_day("2024-03-04") > 0);
    assert_eq!(ends_on_first_day("2024-03-05"), 0);
}

#[test]
fn a_start_older_than_the_history_is_worked_in_or_stopped_alike() {
    for (seed, merge) in [(70, lag_form()), (71, join_form())] {
        same_both_ways(seed, &merge, "", |sandbox| {
            let late = "if(b = 0 and dt = '2024-03-06', '2024-02-01', dt)";
            let sql = sandbox
                .read("sql/p/merge.sql")
                .replace("1 n, dt s", &format!("1 n, {late} s"))
                .replace("1, dt,", &format!("1, {late},"));
            sandbox.write("sql/p/merge.sql", sql);
        });
    }
}

#[test]
fn a_key_twice_in_the_day_is_stopped_alike() {
    for (seed, merge) in [(80, lag_form()), (81, join_form())] {
        let (_, code) = same_both_ways(seed, &merge, "", |sandbox| {
            sandbox.write("warehouse/feed/dt=2024-03-06/more", "2,0,again\n");
        });
        assert_eq!(code, Some(3));
    }
}

#[test]
fn removing_or_rebuilding_a_day_leaves_those_that_share_its_files() {
    let sandbox = project(90, &lag_form(), "");
    run_fast(&sandbox, &[]).ok();
    assert!(linked(&sandbox) > 0);
    let day = |day: u32| {
        sandbox
            .sql(&format!("select * from hist where dt = '2024-03-0{day}'"))
            .sorted_rows()
    };
    let (fifth, last) = (day(5), day(DAYS));
    fs::remove_dir_all(sandbox.path("warehouse/hist/dt=2024-03-04")).unwrap();
    run_fast(&sandbox, &["--from", "2024-03-06"]).ok();
    assert_eq!((day(5), day(DAYS)), (fifth, last));
}

#[test]
fn small_files_are_merged_as_days_go_by() {
    let sandbox = project(91, &join_form(), "keep_days = 2");
    for day in 8..=31 {
        sandbox.write(
            format!("warehouse/feed/dt=2024-03-{day:02}/rows"),
            format!("new{day},0,x\n0,0,{day}\n"),
        );
    }
    run_fast(&sandbox, &[]).ok();
    assert!(
        fs::read_dir(sandbox.path("warehouse/hist/dt=2024-03-31"))
            .unwrap()
            .count()
            <= 16
    );
    sandbox.lalian(&["audit"]).ok();
}
