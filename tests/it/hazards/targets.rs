//! Targets that somebody else has written, damaged or misplaced.

use std::path::Path;

use crate::support::{Sandbox, Store};
use crate::zipper::{LAG, LEFT_JOIN, OPEN_PARTITION, Zipper, d};

#[test]
fn a_damaged_last_day_never_starts_the_history_again() {
    let damages: [fn(&Zipper, &Path); 3] = [
        |zipper, directory| _ = zipper.remove(directory),
        |zipper, directory| _ = zipper.remove(&zipper.files(directory)[0]),
        |zipper, directory| _ = zipper.write(&zipper.files(directory)[0], "not Parquet"),
    ];
    let cases = damages
        .map(|damage| (LAG, damage))
        .into_iter()
        .chain([(LEFT_JOIN, damages[2])]);
    for (shape, damage) in cases {
        let zipper = Zipper::built(shape, &["1:A 2:A", "1:B"]);
        let is_daily = shape.template == LAG.template;
        let directory = if is_daily {
            zipper.partition(2)
        } else {
            zipper.target_dir()
        };
        damage(&zipper, &directory);
        zipper.lalian(&["snapshot", shape.target]).exits(1);
        let ran = zipper
            .deliver(3, "1:C")
            .run(&[])
            .says(&format!("--from {}", d(2)));
        assert!(matches!(ran.code, Some(1 | 2)), "{ran:?}");
        zipper.run(&["--from", &d(2)]).ok();
        zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-", "2:A 1-"]);
    }
}

#[test]
fn a_table_without_its_ledger_is_left_alone_until_adopted() {
    for shape in [LAG, LEFT_JOIN, OPEN_PARTITION] {
        let zipper = Zipper::built(shape, &["1:A", "1:B"]);
        zipper.remove("warehouse/_lalian");
        let before = zipper.expire(1).deliver(3, "1:C").tables();
        zipper.run(&[]).exits(2).says("--adopt");
        zipper.run(&["--from", &d(1)]).exits(2).says("--adopt");
        zipper
            .run(&["--adopt", &d(1)])
            .exits(2)
            .says(&format!("--adopt {}", d(2)));
        assert_eq!(zipper.tables(), before);

        zipper.run(&["--adopt", &d(2)]).ok();
        zipper
            .deliver(2, "1:ignored")
            .deliver(3, "1:X")
            .run(&["--adopt", &d(2)])
            .ok();
        zipper.holds(&["1:A 1-1", "1:B 2-2", "1:X 3-"]);
        zipper.run(&["--from", &d(2)]).exits(2).says("adopted");
    }
}

#[test]
fn a_table_that_hive_kept_is_audited_before_it_is_adopted() {
    let zipper = Zipper::new(LEFT_JOIN, &[]);
    zipper.edit(
        "sql/tables.sql",
        "STORED AS PARQUET",
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','",
    );
    let file = zipper.target_dir().join("000000_0");
    let rows = |end: &str| {
        format!(
            "k1,A,basic,{},{end}\nk1,B,basic,{},9999-12-31\n",
            d(1),
            d(2)
        )
    };
    zipper.write(&file, rows("9999-12-31"));
    zipper
        .deliver(3, "k1:C")
        .run(&["--adopt", &d(2)])
        .exits(3)
        .says("k1");
    zipper.run(&[]).exits(2).says("--adopt");
    zipper.write(&file, rows(&d(1)));
    zipper.run(&["--adopt", &d(2)]).ok();
    zipper.holds(&["k1:A 1-1", "k1:B 2-2", "k1:C 3-"]);
}

#[test]
fn rows_written_by_hand_are_not_built_on_until_adopted() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A"]);
    zipper
        .sql(&format!(
            "INSERT INTO user_history VALUES ('2','Z','x','{}','9999-12-31')",
            d(1)
        ))
        .ok();
    zipper
        .deliver(2, "1:B")
        .run(&[])
        .exits(2)
        .says(&format!("--adopt {}", d(1)));
    zipper.run(&["--adopt", &d(1)]).ok();
    zipper.holds(&["1:A 1-1", "1:B 2-", "2:Z 1-"]);
}

#[test]
fn a_later_partition_that_another_program_wrote_is_not_overwritten() {
    let zipper = Zipper::built(LAG, &["1:A"]);
    for (file, bytes) in zipper.contents(zipper.partition(1)) {
        zipper.write(zipper.partition(2).join(file.file_name().unwrap()), bytes);
    }
    let before = zipper.deliver(2, "1:B").tables();
    zipper.run(&[]).exits(2).says(&format!("--adopt {}", d(2)));
    assert_eq!(zipper.tables(), before);
}

#[test]
fn an_overwrite_leaves_none_of_the_files_that_the_catalog_did_not_know() {
    let project = Sandbox::new().moved_to(Store::chosen());
    project
        .sql("CREATE TABLE t (x string) PARTITIONED BY (dt string)")
        .ok();
    project.write("warehouse/t/dt=1/stray", "old\n");
    project
        .sql("INSERT OVERWRITE TABLE t PARTITION (dt = '1') SELECT 'new'")
        .ok();
    assert_eq!(project.rows("SELECT x FROM t"), ["new"]);
    let files = project.files("warehouse/t");
    assert_eq!(
        files
            .iter()
            .map(|file| project.read(file))
            .collect::<String>(),
        "new\n"
    );
}

#[test]
fn a_location_that_holds_the_project_or_another_table_is_refused() {
    for location in ["", "warehouse", "warehouse/user_changes"] {
        let zipper = Zipper::new(LEFT_JOIN, &["1:A"]);
        let clause = format!("PARQUET LOCATION '{}'", zipper.location(location));
        zipper.edit("sql/tables.sql", "PARQUET", &clause);
        let before = zipper.tables();
        let ran = zipper.run(&[]).exits(2);
        assert!(!ran.stderr.contains("--adopt"), "{}", ran.stderr);
        assert_ne!(
            zipper
                .sql("INSERT OVERWRITE TABLE user_history SELECT 1, 2, 3, 4, 5")
                .code,
            Some(0)
        );
        assert_eq!(zipper.tables(), before);
        assert!(zipper.path("lalian.toml").exists());
    }
}

#[test]
fn a_correction_behind_the_adopted_day_is_mentioned_until_the_next_build() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A", "1:B"]);
    zipper.remove("warehouse/_lalian");
    let is_quiet = |flags: &[&str]| !zipper.run(flags).ok().stderr.contains("warning");
    assert!(is_quiet(&["--adopt", &d(2)]));
    zipper.deliver(1, "1:X").deliver(3, "1:C");
    zipper
        .run(&[])
        .ok()
        .says(&format!("files of {} are newer", d(1)));
    assert!(is_quiet(&[]));
    zipper.holds(&["1:A 1-1", "1:B 2-2", "1:C 3-"]);
}

#[test]
fn an_undeclared_target_and_half_a_ledger_each_name_the_way_forward() {
    let zipper = Zipper::built(LEFT_JOIN, &["1:A"]);
    zipper.remove("warehouse/_lalian/data");
    zipper.run(&[]).exits(1).says("move _lalian away");
    zipper.edit("sql/tables.sql", "TABLE user_history", "TABLE other");
    zipper
        .run(&[])
        .exits(2)
        .says("CREATE TABLE in sql/tables.sql");
}
