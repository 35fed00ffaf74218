//! What a rebuild does to the other tables that a pipeline's SQL writes.

use crate::zipper::{LAG, LEFT_JOIN, Shape, Zipper, d};

/// Each layout of a target, with the source's column that holds a row's value.
const LAYOUTS: [(&Shape, &str); 2] = [(LEFT_JOIN, "name"), (LAG, "customer_id")];

/// Puts `statements` before those of a script.
fn prepend(zipper: &Zipper, script: &str, statements: &str) {
    let script = zipper.script(script);
    zipper.write(&script, format!("{statements};\n{}", zipper.read(&script)));
}

fn notes(zipper: &Zipper) -> Vec<String> {
    zipper.sql("SELECT note FROM notes").sorted_rows()
}

/// A project that declares the table `notes`, with nothing built.
fn with_notes(shape: &'static Shape, days: &[&str]) -> Zipper {
    let zipper = Zipper::new(shape, days);
    zipper.write("sql/notes.sql", "CREATE TABLE notes (note string)");
    zipper
}

/// Has each later day append `suffix`, a query for one value, to the values of its new versions.
fn suffixing(zipper: &Zipper, column: &str, suffix: &str) {
    let (merge, source) = (zipper.script("merge"), zipper.shape.source);
    let new = format!(
        "{column}, {}",
        if column == "name" {
            "tier, dt"
        } else {
            "status, amount, dt"
        }
    );
    zipper.edit(
        &merge,
        &new,
        &new.replacen(column, &format!("concat({column}, x) {column}"), 1),
    );
    let text = zipper.read(&merge);
    let (before, after) = text.rsplit_once(source).unwrap();
    zipper.write(
        &merge,
        format!("{before}{source} CROSS JOIN ({suffix}) s {after}"),
    );
}

#[test]
fn a_log_that_the_sql_also_reads_keeps_the_rows_of_others() {
    for (shape, _) in LAYOUTS {
        let zipper = with_notes(shape, &["1:A", "1:B"]);
        prepend(
            &zipper,
            "merge",
            "INSERT INTO notes SELECT count(*) FROM notes",
        );
        zipper.run(&[]).ok();
        zipper.sql("INSERT INTO notes SELECT 'theirs'").ok();
        for day in [2, 1] {
            zipper
                .deliver(day, "1:X")
                .run(&[])
                .ok()
                .says("others write");
        }
        assert_eq!(notes(&zipper), ["0", "2", "3", "theirs"]);
        zipper.holds(&["1:X 1-1", "1:X 2-"]);
    }
}

#[test]
fn a_table_that_only_init_adds_to_keeps_the_rows_of_others() {
    for (shape, _) in LAYOUTS {
        let zipper = with_notes(shape, &["1:A", "1:B"]);
        prepend(&zipper, "init", "INSERT INTO notes SELECT 'ours'");
        zipper.run(&[]).ok();
        zipper.deliver(1, "1:X").run(&[]).ok();
        assert_eq!(notes(&zipper), ["ours"]);

        zipper.write("warehouse/notes/theirs", "theirs\n");
        zipper.deliver(3, "1:C").run(&[]).ok();
        zipper.deliver(1, "1:Y").run(&[]).ok().says("others write");
        assert_eq!(notes(&zipper), ["ours", "ours", "theirs"]);
    }
}

#[test]
fn init_does_not_replace_the_rows_of_others_unasked() {
    for replace in [
        "INSERT OVERWRITE TABLE notes SELECT 'ours'",
        "DROP TABLE notes; CREATE TABLE IF NOT EXISTS notes (note string); INSERT INTO notes SELECT 'ours'",
    ] {
        let zipper = Zipper::new(LEFT_JOIN, &["1:A", "1:B"]);
        zipper.sql("CREATE TABLE notes (note string)").ok();
        prepend(&zipper, "init", replace);
        zipper.run(&[]).ok();
        zipper.sql("INSERT INTO notes SELECT 'theirs'").ok();
        zipper.deliver(2, "1:X").run(&[]).ok();
        let refused = zipper.deliver(1, "1:Y").run(&[]).exits(1);
        refused
            .says("init.sql would replace")
            .says(&format!("--accept {}", d(1)));
        assert_eq!(notes(&zipper), ["ours", "theirs"]);

        zipper.run(&["--accept", &d(1)]).ok();
        zipper.holds(&["1:Y 1-1", "1:X 2-"]);
        assert_eq!(notes(&zipper), ["ours"]);
    }
}

#[test]
fn a_shared_table_on_which_the_history_depends_stops_a_rebuild() {
    for (shape, column) in LAYOUTS {
        let zipper = with_notes(shape, &["1:A", "1:B"]);
        prepend(
            &zipper,
            "merge",
            "INSERT INTO notes SELECT 'ours'; CREATE TEMPORARY TABLE c AS SELECT count(*) x FROM notes",
        );
        suffixing(&zipper, column, "SELECT x FROM c");
        zipper.run(&[]).ok();
        zipper.sql("INSERT INTO notes SELECT 'theirs'").ok();
        zipper.deliver(3, "1:C").deliver(4, "1:D").run(&[]).ok();

        // Their row is in what was kept of day 3, so nothing is lost by going back to it.
        zipper.deliver(4, "1:X").run(&[]).ok();
        zipper.holds(&["1:A 1-1", "1:B1 2-2", "1:C3 3-3", "1:X4 4-"]);

        let before = zipper.deliver(3, "1:Y").tables();
        let refused = zipper.run(&[]).exits(1).says("notes");
        refused.says(&format!("--accept {}", d(3)));
        assert_eq!(zipper.tables(), before);

        zipper
            .sql("INSERT OVERWRITE TABLE notes SELECT DISTINCT note FROM notes")
            .ok();
        zipper.run(&["--accept", &d(3)]).ok();
        zipper.holds(&["1:A 1-1", "1:B1 2-2", "1:Y3 3-3", "1:X4 4-"]);
        assert_eq!(notes(&zipper), ["ours", "ours", "ours", "theirs"]);
    }
}

#[test]
fn a_table_that_a_later_edit_brought_in_goes_back_too() {
    for (shape, column) in LAYOUTS {
        for is_declared in [true, false] {
            let zipper = Zipper::built(shape, &["1:A", "1:B"]);
            let mut add = format!(
                "INSERT INTO notes SELECT {column} FROM {} WHERE dt = '${{dt}}'",
                shape.source
            );
            if is_declared {
                zipper.write("sql/notes.sql", "CREATE TABLE notes (note string)");
            } else {
                add = format!("CREATE TABLE IF NOT EXISTS notes (note string); {add}");
            }
            prepend(&zipper, "merge", &add);
            zipper.deliver(3, "1:C").deliver(4, "1:D").run(&[]).ok();
            zipper.deliver(3, "1:X").run(&[]).ok();
            assert_eq!(notes(&zipper), ["D", "X"]);
            for (day, rows) in [(2, "1:Y"), (1, "1:Z")] {
                zipper.deliver(day, rows).run(&[]).ok();
                assert_eq!(notes(&zipper), ["D", "X", "Y"]);
            }
        }
    }
}

#[test]
fn a_rebuilt_day_does_not_see_the_partitions_that_later_days_staged() {
    for (shape, column) in LAYOUTS {
        let zipper = Zipper::new(shape, &["1:A", "1:B", "1:C", "1:D"]);
        zipper.write(
            "sql/stage.sql",
            "CREATE TABLE stage (n int) PARTITIONED BY (day string)",
        );
        suffixing(&zipper, column, "SELECT count(*) x FROM stage");
        prepend(
            &zipper,
            "merge",
            "INSERT OVERWRITE TABLE stage PARTITION (day = '${dt}') SELECT 1",
        );
        zipper.run(&[]).ok();
        zipper.deliver(3, "1:X").run(&[]).ok();
        zipper.holds(&["1:A 1-1", "1:B1 2-2", "1:X2 3-3", "1:D3 4-"]);
    }
}

#[test]
fn a_table_that_is_swapped_in_by_a_rename_goes_back_too() {
    for (shape, _) in LAYOUTS {
        let zipper = Zipper::new(shape, &["1:A", "1:B", "1:C"]);
        zipper.sql("CREATE TABLE notes AS SELECT 'x' note").ok();
        let swap = "CREATE TABLE longer AS SELECT concat(note, 'x') note FROM notes;
            DROP TABLE notes; ALTER TABLE longer RENAME TO notes";
        prepend(&zipper, "merge", swap);
        zipper.run(&[]).ok();
        for day in [3, 1] {
            zipper.deliver(day, "1:X").run(&[]).ok();
            assert_eq!(notes(&zipper), ["xxx"]);
        }
    }
}
