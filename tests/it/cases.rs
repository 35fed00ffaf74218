//! Whole scripts in `tests/cases`, each beside what Hive 2.3.9 printed for it.

use std::fs;

use crate::support::{Sandbox, copy, repository};

fn check(case: &str) {
    let sandbox = Sandbox::new();
    copy(&repository("tests/cases").join(case), sandbox.root());
    let dir = format!("dir={}", sandbox.root().display());
    let ran = sandbox
        .lalian(&["sql", "-S", "--hivevar", &dir, "-f", "script.sql"])
        .ok();
    let expected = sandbox.read("expected.tsv");
    for (line, (ours, hives)) in ran.stdout.split('\n').zip(expected.split('\n')).enumerate() {
        assert_eq!(ours, hives, "{case}/expected.tsv:{}", line + 1);
    }
    assert_eq!(ran.stdout, expected);
}

macro_rules! cases {
    ($($name:ident),* $(,)?) => {
        $(#[test]
        fn $name() {
            check(&stringify!($name).replace('_', "-"));
        })*

        #[test]
        fn every_folder_is_run() {
            for entry in fs::read_dir(repository("tests/cases")).unwrap() {
                let entry = entry.unwrap();
                let name = entry.file_name().into_string().unwrap().replace('-', "_");
                let listed = [$(stringify!($name)),*].contains(&name.as_str());
                assert!(listed || !entry.path().is_dir(), "add {name} to cases!");
            }
        }
    };
}

cases![
    catalog_statements,
    char_and_constants,
    dates,
    four_way_compare,
    full_join_open_partition,
    grouping_and_sets,
    hash_compare_surrogate_key,
    joins_and_subqueries,
    keys_alike,
    lateral_views_and_windows,
    lead_rebuild,
    left_join_self_overwrite,
    left_join_via_tmp_table,
    lexing,
    multi_insert,
    rollback,
    row_number_open_partition,
    snapshot_diff,
    strings_and_casts,
    text_files,
];
