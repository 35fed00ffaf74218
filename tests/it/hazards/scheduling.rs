//! Runs that come twice, together, early, or only to look.

use std::process::Stdio;

use crate::support::{Ran, Sandbox, Store};
use crate::zipper::{LAG, LEFT_JOIN, SHAPES, Zipper, builds_nothing, d};

#[test]
fn every_template_checks_builds_and_passes_its_audits_as_written() {
    for shape in SHAPES {
        let project = Sandbox::template(shape.template).moved_to(Store::chosen());
        let checked = project.lalian(&["check"]).ok();
        assert!(!checked.stderr.contains("warning:"), "{}", checked.stderr);
        project.lalian(&["run"]).ok().says("built 2024-03-04");
        project.lalian(&["audit"]).ok();
    }
}

#[test]
fn a_second_run_changes_nothing() {
    for shape in SHAPES {
        let zipper = Zipper::built(shape, &["1:A", "1:B"]);
        let before = zipper.tables();
        builds_nothing(zipper.run(&["--through", &d(2)]));
        assert_eq!(zipper.tables(), before);
        zipper.holds(&["1:A 1-1", "1:B 2-"]);
    }
}

#[test]
fn of_two_runs_that_start_together_one_builds() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B", "1:C"]);
    let start = || {
        zipper
            .command(&["run"])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let runs = [start(), start()].map(|run| Ran::from(run.wait_with_output().unwrap()));
    let (builders, others): (Vec<_>, Vec<_>) = runs
        .iter()
        .partition(|ran| ran.stderr.contains(&format!("built {}", d(1))));
    assert_eq!((builders.len(), builders[0].code), (1, Some(0)), "{runs:?}");
    assert!(matches!(others[0].code, Some(0 | 75)), "{runs:?}");
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-"]);
}

#[test]
fn through_waits_for_a_day_that_is_absent_or_being_copied() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B"]);
    let through = || zipper.run(&["--through", &d(3)]);
    through().exits(75).says(&d(3));
    zipper.holds(&["1:A 1-1", "1:B 2-"]);

    let day = zipper.source_day(3);
    zipper.make_dir(&day);
    through().exits(75).says("has not arrived");
    zipper
        .deliver(3, "1:C")
        .deliver_as(3, "more._COPYING_", "2:C");
    through().exits(75).says("being copied");
    builds_nothing(zipper.run(&[]));
    zipper
        .deliver_as(3, "more", "2:C")
        .remove(day.join("more._COPYING_"));
    zipper.make_dir(day.join("_temporary"));
    through().exits(75).says("being copied");
    zipper.remove(day.join("_temporary"));
    through().ok();
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-", "2:C 3-"]);
}

#[test]
fn a_day_needs_its_ready_marker_and_may_hold_nothing_else() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    zipper.set("ready_marker", "'_SUCCESS'");
    zipper.run(&["--through", &d(1)]).exits(75).says("_SUCCESS");
    for day in [1, 2] {
        zipper.write(zipper.source_day(day).join("_SUCCESS"), "");
    }
    zipper.run(&["--through", &d(2)]).ok();
    zipper.holds(&["1:A 1-"]);
}

#[test]
fn a_day_after_today_is_built_only_when_through_reaches_it() {
    const NEXT_CENTURY: u32 = 40_000;
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    zipper
        .set("allow_gaps", "true")
        .deliver(NEXT_CENTURY, "2:B")
        .run(&[])
        .ok();
    zipper.holds(&["1:A 1-"]);
    zipper.run(&["--through", &d(NEXT_CENTURY)]).ok();
    zipper.holds(&["1:A 1-", "2:B 40000-"]);
}

#[test]
fn init_day_last_is_fixed_by_the_first_build() {
    let zipper = Zipper::new(LAG, &["1:A", "1:B", "1:C"]);
    zipper
        .set("init_day", "'last'")
        .run(&["--through", &d(2)])
        .ok();
    zipper.deliver(1, "1:X").run(&[]).ok();
    assert_eq!(
        [1, 2, 3].map(|day| zipper.exists(zipper.partition(day))),
        [false, true, true]
    );
    zipper.holds(&["1:X 1-1", "1:B 2-2", "1:C 3-"]);
}

#[test]
fn days_in_another_format_are_not_taken_for_no_days() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    zipper.write("warehouse/user_changes/dt=20240227/rows", "1\tA\tbasic\n");
    zipper.run(&[]).exits(2).says("day_format");
}

#[test]
fn a_dry_run_changes_no_table_on_good_days_or_bad() {
    for shape in [LAG, LEFT_JOIN] {
        let zipper = Zipper::built(shape, &["1:A"]);
        for (rows, code) in [("1:C", 0), ("1:C 1:D", 3)] {
            zipper.deliver(1, "1:X").deliver(2, "1:B").deliver(3, rows);
            let before = zipper.tables();
            zipper
                .run(&["--dry-run"])
                .exits(code)
                .says(&format!("built {}", d(2)));
            assert_eq!(zipper.tables(), before);
        }
        zipper.holds(&["1:A 1-"]);
    }
}

#[test]
fn a_source_day_that_sql_wrote_without_rows_has_arrived() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A"]);
    let insert = format!(
        "INSERT OVERWRITE TABLE user_changes PARTITION (dt = '{}')",
        d(2)
    );
    zipper
        .sql(&format!("{insert} SELECT 1, 2, 3 WHERE false"))
        .ok();
    zipper.deliver(3, "1:C").run(&[]).ok();
    zipper.holds(&["1:A 1-2", "1:C 3-"]);
}
