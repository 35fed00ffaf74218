//! Source days that come late, change, or go, after later days were built.

use std::fs;

use crate::support::Store;
use crate::zipper::{LAG, LEFT_JOIN, SHAPES, Zipper, builds_nothing, d};

const ABC: [&str; 3] = ["1:A", "1:B", "1:C"];
const BUILT: [&str; 3] = ["1:A 1-1", "1:B 2-2", "1:C 3-"];

#[test]
fn a_corrected_day_is_rebuilt_with_those_after_it() {
    for shape in SHAPES {
        let zipper = Zipper::built(shape, &ABC);
        let ran = zipper.deliver(2, "1:X").run(&[]).ok();
        ran.says(&format!("rebuilding {} to {}", d(2), d(3)))
            .says("changed in the file rows");
        zipper.holds(&["1:A 1-1", "1:X 2-2", "1:C 3-"]);
    }
}

#[test]
fn a_correction_that_keeps_the_size_and_the_time_is_noticed() {
    let zipper = Zipper::built(LEFT_JOIN, &ABC);
    let file = zipper.source_day(3).join("rows");
    // A server gives each file that it is sent the time of its own clock.
    let is_local = Store::chosen() == Store::Disk;
    let modified = is_local.then(|| file.metadata().unwrap().modified().unwrap());
    zipper.deliver(3, "1:X");
    if let Some(modified) = modified {
        fs::File::open(&file)
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }
    zipper.run(&[]).ok();
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:X 3-"]);
}

#[test]
fn a_file_added_to_a_built_day_rebuilds_from_it() {
    let zipper = Zipper::built(LAG, &ABC);
    zipper
        .deliver_as(2, "more", "2:B")
        .run(&[])
        .ok()
        .says(&format!("rebuilding {}", d(2)));
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-", "2:B 2-"]);
}

#[test]
fn a_gap_is_waited_for_unless_allowed_and_is_then_worked_in() {
    for shape in [LAG, LEFT_JOIN] {
        let zipper = Zipper::new(shape, &["1:A"]);
        zipper
            .deliver(3, "1:C")
            .run(&[])
            .exits(75)
            .says(&format!("--accept {}", d(2)));
        zipper.holds(&["1:A 1-"]);
        zipper.set("allow_gaps", "true").run(&[]).ok();
        zipper.holds(&["1:A 1-2", "1:C 3-"]);
        zipper.deliver(2, "1:B").run(&[]).ok().says("arrived late");
        zipper.holds(&BUILT);
    }
}

#[test]
fn a_late_day_before_the_first_moves_the_start_back() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    zipper.deliver(2, "1:B").deliver(3, "1:C").run(&[]).ok();
    zipper.deliver(1, "1:A").run(&[]).ok();
    zipper.holds(&BUILT);
}

#[test]
fn a_stray_day_long_before_the_first_can_be_left_out() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    zipper.deliver(9, "1:B").run(&[]).ok();
    zipper
        .deliver(1, "1:A")
        .run(&[])
        .exits(75)
        .says(&format!("--accept {}", d(1)));
    zipper.run(&["--accept", &d(1)]).ok();
    zipper.deliver(9, "1:X").run(&[]).ok();
    builds_nothing(zipper.run(&[]));
    zipper.holds(&["1:X 9-"]);
}

#[test]
fn a_rebuild_that_fails_leaves_the_old_history() {
    for shape in [LAG, LEFT_JOIN] {
        let zipper = Zipper::built(shape, &ABC);
        zipper.deliver(1, "1:X").deliver(3, "1:C 1:D");
        let before = zipper.tables();
        zipper.run(&["--through", &d(1)]).exits(3);
        assert_eq!(zipper.tables(), before);
    }
}

#[test]
fn a_copied_project_rebuilds_nothing_and_can_still_repair() {
    for shape in [LAG, LEFT_JOIN] {
        let zipper = Zipper::built(shape, &ABC).copied();
        builds_nothing(zipper.run(&[]));
        zipper.expire(1).deliver(3, "1:X").run(&[]).ok();
        zipper.holds(&["1:A 1-1", "1:B 2-2", "1:X 3-"]);
    }
}

#[test]
fn expired_source_days_leave_the_history_and_show_in_status() {
    let zipper = Zipper::new(LAG, &ABC);
    zipper.deliver_as(2, "more", "2:B").run(&[]).ok();
    zipper.expire(1).remove(zipper.source_day(2).join("more"));
    builds_nothing(zipper.run(&[]));
    zipper
        .lalian(&["status"])
        .ok()
        .prints(&format!("{} to {}", d(1), d(2)));
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-", "2:B 2-"]);
}

#[test]
fn a_rebuild_that_needs_a_lost_day_is_refused_until_the_correction_is_let_go() {
    for shape in [LAG, LEFT_JOIN] {
        let zipper = Zipper::built(shape, &ABC);
        zipper.expire(2).deliver(1, "1:X").deliver(4, "1:D");
        let before = zipper.tables();
        zipper
            .run(&[])
            .exits(1)
            .says(&d(2))
            .says(&format!("--accept {}", d(1)));
        assert_eq!(zipper.tables(), before);
        zipper.run(&["--accept", &d(1)]).ok().says("left out");
        builds_nothing(zipper.run(&[]));
        zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-3", "1:D 4-"]);
    }
}

#[test]
fn a_rebuild_goes_without_a_lost_day_that_is_accepted() {
    let zipper = Zipper::built(LEFT_JOIN, &ABC);
    zipper
        .expire(2)
        .deliver(1, "1:X")
        .run(&["--accept", &d(2)])
        .ok();
    zipper.holds(&["1:X 1-2", "1:C 3-"]);
}

#[test]
fn a_correction_after_the_expired_days_starts_from_a_kept_day_or_not_at_all() {
    for shape in [LAG, LEFT_JOIN] {
        let zipper = Zipper::new(shape, &["1:A 2:A", "1:B", "1:C"]);
        zipper.set("keep_days", "2").run(&[]).ok();
        zipper
            .expire(1)
            .expire(2)
            .deliver(3, "1:X")
            .deliver(4, "1:D")
            .run(&[])
            .ok();
        let repaired = ["1:A 1-1", "1:B 2-2", "1:X 3-3", "1:D 4-", "2:A 1-"];
        zipper.holds(&repaired);
        zipper
            .deliver(3, "1:Y")
            .run(&[])
            .exits(1)
            .says("cannot rebuild");
        zipper.holds(&repaired);
    }
}

#[test]
fn keep_days_removes_old_partitions_and_a_rebuild_then_starts_from_init() {
    let zipper = Zipper::new(LAG, &ABC);
    zipper.set("keep_days", "1").run(&[]).ok();
    zipper
        .deliver(2, "1:X")
        .run(&[])
        .ok()
        .says(&format!("rebuilding {}", d(1)));
    assert_eq!(
        [1, 2, 3].map(|day| zipper.exists(zipper.partition(day))),
        [false, false, true]
    );
    zipper.holds(&["1:A 1-1", "1:X 2-2", "1:C 3-"]);
}

#[test]
fn a_rebuild_takes_back_what_the_sql_wrote_to_other_tables() {
    for (shape, column) in [(LEFT_JOIN, "name"), (LAG, "customer_id")] {
        let zipper = Zipper::new(shape, &ABC);
        let log = format!(
            "INSERT INTO seen SELECT {column} FROM {} WHERE dt = '${{dt}}';",
            shape.source
        );
        for (script, first) in [("init", "CREATE TABLE seen (name string);"), ("merge", "")] {
            let script = zipper.script(script);
            zipper.write(&script, format!("{first}{log}{}", zipper.read(&script)));
        }
        zipper.run(&[]).ok();
        zipper.deliver(2, "1:X").run(&[]).ok();
        assert_eq!(
            zipper.sql("SELECT * FROM seen").sorted_rows(),
            ["A", "C", "X"]
        );
        zipper.deliver(1, "1:Y").run(&[]).ok();
        assert_eq!(
            zipper.sql("SELECT * FROM seen").sorted_rows(),
            ["C", "X", "Y"]
        );
    }
}

#[test]
fn an_accepted_gap_that_was_filled_and_has_expired_is_lost_like_any_day() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
    zipper.run(&["--accept", &d(2)]).ok();
    zipper.deliver(2, "1:B").run(&[]).ok();
    zipper
        .expire(2)
        .deliver(1, "1:X")
        .run(&[])
        .exits(1)
        .says("lost files");
    zipper.holds(&["1:A 1-1", "1:B 2-"]);
}

#[test]
fn a_rebuild_leaves_the_rows_that_others_put_in_a_shared_log() {
    for shape in [LEFT_JOIN, LAG] {
        let zipper = Zipper::new(shape, &["1:A", "1:B"]);
        zipper.write("sql/log.sql", "CREATE TABLE log (job string)");
        let merge = zipper.script("merge");
        zipper.write(
            &merge,
            zipper.read(&merge) + "INSERT INTO log SELECT 'ours'",
        );
        zipper.run(&[]).ok();
        zipper.sql("INSERT INTO log SELECT 'theirs'").ok();
        zipper.deliver(3, "1:C").run(&[]).ok();
        for day in [3, 1] {
            zipper
                .deliver(day, "1:X")
                .run(&[])
                .ok()
                .says("others write");
            assert_eq!(
                zipper.rows("SELECT job FROM log WHERE job <> 'ours'"),
                ["theirs"]
            );
        }
        zipper.holds(&["1:X 1-1", "1:B 2-2", "1:X 3-"]);
    }
}
