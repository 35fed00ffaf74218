//! Source days that would corrupt a history, and those that only look as if they might.

use crate::zipper::{EXPORT, FEEDS, LAG, LEFT_JOIN, Zipper, d};

/// Makes the key of the left-join template its first two columns.
fn with_two_key_columns(zipper: &Zipper) -> &Zipper {
    let join = "h.user_id = c.user_id";
    zipper.edit(
        zipper.script("merge"),
        join,
        &format!("{join} AND h.name = c.name"),
    );
    zipper.set("key", "['user_id', 'name']")
}

#[test]
fn a_key_twice_in_a_day_stops_that_day_until_it_is_fixed() {
    for shape in FEEDS {
        let zipper = Zipper::new(shape, &["k1:A", "k1:A k1:B"]);
        zipper.run(&[]).exits(3).says("k1").says(&d(2));
        zipper.holds(&["k1:A 1-"]);
        zipper.deliver(2, "k1:B").run(&[]).ok();
        zipper.holds(&["k1:A 1-1", "k1:B 2-"]);
    }
}

#[test]
fn a_key_twice_is_found_across_batches_and_files() {
    let between: String = (0..8192).map(|key| format!("{key}:A ")).collect();
    let zipper = Zipper::new(LAG, &["k1:A", &format!("k1:A {between} k1:B")]);
    zipper.run(&[]).exits(3).says("k1").says(&d(2));
    zipper.deliver(2, "k2:A").deliver_as(2, "more", "k2:B");
    zipper.run(&[]).exits(3).says("k2").says(&d(2));
    zipper.holds(&["k1:A 1-"]);
}

#[test]
fn a_key_twice_is_found_where_ends_are_exclusive() {
    let zipper = Zipper::new(LAG, &["k1:A", "k1:A k1:B"]);
    for script in ["init", "merge"] {
        zipper.edit(
            zipper.script(script),
            "'yyyyMMdd')), 1)",
            "'yyyyMMdd')), 0)",
        );
    }
    zipper
        .set("end_inclusive", "false")
        .run(&[])
        .exits(3)
        .says("k1")
        .says(&d(2));
    zipper.deliver(2, "k1:B").run(&[]).ok();
    zipper.holds(&["k1:A 1-2", "k1:B 2-"]);
}

#[test]
fn a_null_key_or_part_of_one_is_shown() {
    for shape in FEEDS {
        let zipper = Zipper::new(shape, &["1:A", "NULL:stray"]);
        zipper.run(&[]).exits(3).says("NULL").says("stray");
    }
    let zipper = Zipper::new(LEFT_JOIN, &["1:A", "stray:NULL"]);
    with_two_key_columns(&zipper)
        .run(&[])
        .exits(3)
        .says("NULL")
        .says("stray");
    zipper.holds(&["1:A 1-"]);
}

#[test]
fn keys_that_only_look_alike_are_different() {
    let zipper = Zipper::new(LEFT_JOIN, &["a:bc", "ab:c"]);
    with_two_key_columns(&zipper).run(&[]).ok();
    zipper.holds(&["a:bc 1-", "ab:c 2-"]);
    for shape in FEEDS {
        Zipper::built(shape, &["05:A", "5:B"]).holds(&["05:A 1-", "5:B 2-"]);
    }
}

#[test]
fn an_export_that_fills_in_a_null_leaves_the_old_version() {
    Zipper::built(EXPORT, &["1:NULL", "1:x"]).holds(&["1:NULL 1-1", "1:x 2-"]);
}

#[test]
fn an_export_that_goes_back_to_a_value_makes_a_third_version() {
    Zipper::built(EXPORT, &["1:A", "1:B", "1:A"]).holds(&["1:A 1-1", "1:B 2-2", "1:A 3-"]);
}

#[test]
fn a_key_that_leaves_an_export_and_returns_has_a_hole() {
    let zipper = Zipper::built(EXPORT, &["1:A 2:B", "2:B", "2:B", "1:A 2:B"]);
    zipper.holds(&["1:A 1-1", "1:A 4-", "2:B 1-"]);
}

#[test]
fn an_unchanged_export_makes_no_versions() {
    Zipper::built(EXPORT, &["1:A 2:NULL"; 3]).holds(&["1:A 1-", "2:NULL 1-"]);
}

#[test]
fn an_empty_or_cut_export_is_built_only_once_accepted() {
    let whole: String = (0..10).map(|key| format!("{key}:A ")).collect();
    for (cut, left) in [("", 0), ("0:A", 1)] {
        let zipper = Zipper::new(EXPORT, &[&whole, cut]);
        let open = || {
            zipper
                .versions()
                .iter()
                .filter(|version| version.ends_with('-'))
                .count()
        };
        zipper
            .run(&[])
            .exits(3)
            .says("max_deleted")
            .says("--accept");
        assert_eq!(open(), 10);
        zipper.run(&["--accept", &d(2)]).ok();
        zipper
            .deliver(1, &format!("{whole} 10:A"))
            .run(&[])
            .ok()
            .says("rebuilding");
        assert_eq!((zipper.versions().len(), open()), (11, left));
    }
}

#[test]
fn accepting_a_gap_does_not_accept_the_file_that_comes_later() {
    let zipper = Zipper::new(EXPORT, &["1:A 2:A"]);
    zipper.deliver(3, "1:A 2:B").run(&["--accept", &d(2)]).ok();
    zipper.deliver(2, "").run(&[]).exits(3).says("max_deleted");
    zipper.holds(&["1:A 1-", "2:A 1-2", "2:B 3-"]);
}

#[test]
fn the_analysts_audit_shows_its_rows_and_holds_the_day_back() {
    let zipper = Zipper::new(LEFT_JOIN, &["1:A", "2:nobody"]);
    zipper.write(
        zipper.script("audits/named"),
        "SELECT * FROM user_history WHERE name = 'nobody'",
    );
    zipper.run(&[]).exits(3).says("named.sql").says("nobody");
    zipper.holds(&["1:A 1-"]);
    zipper.lalian(&["audit"]).ok();
    zipper.edit(zipper.script("audits/named"), "nobody", "A");
    zipper.lalian(&["audit"]).exits(3).says("named.sql");
}
