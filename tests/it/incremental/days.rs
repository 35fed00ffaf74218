//! What a day may bring: edits, rows out of order, faults, and many small files.

use super::*;

#[test]
fn an_edit_between_days_reaches_the_old_rows() {
    let (sandbox, ran) = same_both_ways(60, &lag_form(), "end_inclusive = false", |sandbox| {
        sandbox.edit("sql/p/merge.sql", "date_sub(s, 1)", "date_sub(s, 0)");
    });
    ran.ok();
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
        let (_, ran) = same_both_ways(seed, &merge, "", |sandbox| {
            sandbox.write("warehouse/feed/dt=2024-03-06/more", "2,0,again\n");
        });
        ran.exits(3);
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

#[test]
fn a_key_with_only_closed_versions_may_come_back_but_not_overlap_them() {
    // `gone` deletes a key, and `early` starts its version on the fourth.
    let merge = join_form().replace("1, dt,", "1, if(v = 'early', '2024-03-04', dt),");
    let merge = format!("{merge} and not v <=> 'gone'");
    let returning = |row: &str| {
        let make = || {
            let sandbox = project(120, &merge, "");
            for (day, rows) in (3..).zip(["k,0,x", "l,0,x", "k,0,gone", "l,0,y", row]) {
                deliver(&sandbox, day, rows);
            }
            sandbox
        };
        both_ways(make, |_| {})
    };
    let sandbox = went(BY_KEY, returning("k,0,back"));
    assert_eq!(
        sandbox.rows("select v, s, e from hist where dt = '2024-03-07' and a = 'k' order by s"),
        ["x\t2024-03-03\t2024-03-04", "back\t2024-03-07\t9999-12-31"]
    );
    returning("k,0,early")
        .1
        .exits(3)
        .says("2024-03-07")
        .says("overlap");
}

#[test]
fn a_version_of_no_length_is_not_written_twice() {
    let merge = join_form()
        .replace("date_sub('${dt}', 1)", "'${dt}'")
        .replace(
            "1, dt, '9999-12-31'",
            "1, if(a = 'z', '2024-03-05', dt), if(a = 'z', '2024-03-05', '9999-12-31')",
        );
    let (sandbox, ran) = same_both_ways(121, &merge, "end_inclusive = false", |sandbox| {
        (5..=6).for_each(|day| deliver(sandbox, day, "z,0,x"));
    });
    ran.exits(3).says("2024-03-06").says("of another");
    assert_eq!(
        sandbox.rows("select dt from hist where a = 'z'"),
        ["2024-03-05"]
    );
}
