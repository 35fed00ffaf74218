//! Transactions on real directories, seen both through lalian and as another program sees them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::error::Error;
use crate::types::{Column, HiveType, PartitionSpec, TableName};

/// A project that declares `days`, partitioned by `dt`, and the unpartitioned `whole`.
struct Fixture {
    root: TempDir,
    warehouse: Warehouse,
    days: Table,
    whole: Table,
}

fn column(name: &str) -> Column {
    Column {
        name: name.into(),
        ty: HiveType::String,
        comment: None,
    }
}

fn table(name: &str) -> Table {
    Table::new(
        TableName::new("default", name),
        vec![column("x")],
        Storage::default(),
    )
    .unwrap()
}

fn dt(value: &str) -> PartitionSpec {
    PartitionSpec::new([("dt".into(), Some(value.into()))])
}

fn all() -> PartitionSpec {
    PartitionSpec::default()
}

fn staged(txn: &Transaction, text: &str) -> Vec<DataFile> {
    let mut file = txn.stage().unwrap().create_file("txt").unwrap();
    file.write_all(text.as_bytes()).unwrap();
    vec![file.finish(1, Some(json!({ "text": text }))).unwrap()]
}

fn text_of(files: &[DataFile]) -> String {
    files
        .iter()
        .map(|file| fs::read_to_string(file.place()).unwrap())
        .collect()
}

fn read(txn: &Transaction, table: &Table, spec: &PartitionSpec) -> String {
    text_of(&txn.files(table, spec).unwrap())
}

/// Copies a tree as a checkout would: no links, and new times.
fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &target);
        } else {
            fs::write(&target, fs::read(entry.path()).unwrap()).unwrap();
            let file = fs::File::open(target).unwrap();
            file.set_modified(std::time::SystemTime::UNIX_EPOCH)
                .unwrap();
        }
    }
}

impl Fixture {
    fn new() -> Self {
        Self::at(TempDir::new().unwrap(), None)
    }

    fn at(root: TempDir, location: Option<&Path>) -> Self {
        let location = location.map(|path| path.display().to_string());
        let days = Table {
            partition_columns: vec![column("dt")],
            declared: true,
            location,
            ..table("days")
        };
        let whole = Table {
            declared: true,
            ..table("whole")
        };
        let tables = [&days, &whole].map(|table| (table.name.clone(), Arc::new(table.clone())));
        let declared = Catalog {
            tables: tables.into(),
            ..Catalog::default()
        };
        let warehouse = Warehouse::open(
            Locations::new(root.path(), "warehouse", []).unwrap(),
            declared,
        );
        Self {
            root,
            warehouse,
            days,
            whole,
        }
    }

    fn path(&self, below: &str) -> PathBuf {
        self.root.path().join("warehouse").join(below)
    }

    fn drop_in(&self, below: &str, text: &str) {
        fs::create_dir_all(self.path(below).parent().unwrap()).unwrap();
        fs::write(self.path(below), text).unwrap();
    }

    fn visible(&self, below: &str) -> String {
        text_of(&listing::Listing::of(&self.path(below)).unwrap().files)
    }

    fn only_file(&self, below: &str) -> PathBuf {
        listing::Listing::of(&self.path(below)).unwrap().files[0].place()
    }

    fn commit(&self, change: impl FnOnce(&Transaction) -> Result<()>) {
        let txn = self.warehouse.write().unwrap();
        change(&txn).unwrap();
        txn.commit().unwrap();
    }

    fn write(&self, table: &Table, spec: &PartitionSpec, text: &str) {
        self.commit(|txn| txn.replace(table, spec, staged(txn, text)));
    }

    fn reader(&self) -> Transaction {
        self.warehouse.read().unwrap()
    }

    fn count(&self, below: &str) -> usize {
        fs::read_dir(self.path(below)).unwrap().count()
    }
}

#[test]
fn reading_creates_nothing() {
    let f = Fixture::new();
    let txn = f.reader();
    assert_eq!(txn.partition_specs(&f.days).unwrap(), []);
    assert_eq!(read(&txn, &f.whole, &all()), "");
    assert!(txn.replace(&f.whole, &all(), Vec::new()).is_err());
    assert!(!f.path("").exists());
}

#[test]
fn a_transaction_reads_its_own_writes_and_dropping_it_changes_nothing() {
    let f = Fixture::new();
    f.write(&f.days, &dt("1"), "old");
    let txn = f.warehouse.write().unwrap();
    txn.append(&f.days, &dt("1"), staged(&txn, "+more"))
        .unwrap();
    txn.replace(&f.days, &dt("2"), staged(&txn, "new")).unwrap();
    txn.set_state("ledger", &2).unwrap();
    assert_eq!(read(&txn, &f.days, &dt("1")), "old+more");
    assert_eq!(txn.partition_specs(&f.days).unwrap(), [dt("1"), dt("2")]);
    assert_eq!(txn.state("ledger").unwrap(), Some(2));
    drop(txn);
    assert_eq!(f.visible("days"), "old");
    assert_eq!(f.reader().state::<u8>("ledger").unwrap(), None);
    assert_eq!(f.count("_lalian/work"), 0);
}

#[test]
fn there_is_one_writer_until_it_is_dropped() {
    let f = Fixture::new();
    let first = f.warehouse.write().unwrap();
    first.commit().unwrap();
    assert!(matches!(f.warehouse.write(), Err(Error::Later(_))));
    drop(first);
    assert!(f.warehouse.write().is_ok());
}

#[test]
fn a_reader_keeps_its_state_and_its_files_through_later_commits() {
    let f = Fixture::new();
    let before_all = f.reader();
    f.write(&f.days, &dt("1"), "a");
    f.write(&f.days, &dt("2"), "b");
    assert_eq!(before_all.partition_specs(&f.days).unwrap(), []);
    drop(before_all);

    let old = f.reader();
    f.write(&f.days, &dt("1"), "A");
    f.write(&f.days, &dt("3"), "c");
    f.commit(|txn| txn.drop_partition(&f.days, &dt("2")));
    assert_eq!(f.visible("days"), "Ac");
    assert_eq!(old.partition_specs(&f.days).unwrap(), [dt("1"), dt("2")]);
    assert_eq!(
        read(&old, &f.days, &dt("1")) + &read(&old, &f.days, &dt("2")),
        "ab"
    );

    drop(old);
    drop(f.warehouse.write().unwrap());
    assert_eq!(
        f.count("_lalian/data"),
        4,
        "two versions, each a directory and a list"
    );
}

#[test]
fn readers_see_one_commit_at_a_time_through_200_publishes() {
    let f = Fixture::new();
    let day = |n: u32| dt(&format!("{n:03}"));
    // Commit n adds day n, rewrites day n-1 and `whole`, and drops day n-2.
    let publish = |txn: &Transaction, n: u32| {
        for (table, spec) in [(&f.days, day(n)), (&f.days, day(n - 1)), (&f.whole, all())] {
            txn.replace(table, &spec, staged(txn, &n.to_string()))?;
        }
        txn.drop_partition(&f.days, &day(n - 2))?;
        txn.set_state("n", &n)
    };
    f.commit(|txn| publish(txn, 2));
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (3..=202).for_each(|n| f.commit(|txn| publish(txn, n))));
        for round in 0.. {
            let is_last = writer.is_finished();
            let txn = f.reader();
            std::thread::sleep(std::time::Duration::from_millis(round % 8));
            let n: u32 = txn.state("n").unwrap().unwrap();
            assert_eq!(txn.partition_specs(&f.days).unwrap(), [day(n - 1), day(n)]);
            for (table, spec) in [(&f.days, day(n)), (&f.days, day(n - 1)), (&f.whole, all())] {
                assert_eq!(read(&txn, table, &spec), n.to_string());
            }
            if is_last {
                assert_eq!(n, 202);
                break;
            }
        }
    });
}

#[test]
fn old_manifests_go_unless_a_reader_needs_them() {
    let f = Fixture::new();
    let before_all = f.reader();
    let commit = |times| (0..times).for_each(|n| f.commit(|txn| txn.set_state("n", &n)));
    commit(40);
    assert_eq!(
        f.count("_lalian/manifests"),
        2,
        "one manifest and its marker"
    );
    assert!(matches!(
        before_all.partition_specs(&f.days),
        Err(Error::Later(_))
    ));
    let old = f.reader();
    commit(3);
    assert_eq!(f.count("_lalian/manifests"), 8);
    assert_eq!(old.state("n").unwrap(), Some(39));
}

#[test]
fn a_commit_that_was_not_published_is_seen_and_then_completed() {
    let f = Fixture::new();
    f.write(&f.days, &dt("1"), "a");
    fs::remove_dir_all(f.path("days")).unwrap();
    fs::remove_file(f.path("_lalian/manifests/0000000001.published")).unwrap();
    assert_eq!(f.reader().partition_specs(&f.days).unwrap(), [dt("1")]);
    assert_eq!(read(&f.reader(), &f.days, &dt("1")), "a");
    drop(f.warehouse.write().unwrap());
    assert_eq!(f.visible("days/dt=1"), "a");
}

#[test]
fn what_others_do_to_a_published_directory_is_the_truth() {
    type Change = fn(&Path);
    let changes: [(Change, &str); 4] = [
        (
            |file| fs::write(file.with_file_name("z"), "+").unwrap(),
            "ours+",
        ),
        (|file| fs::remove_file(file).unwrap(), ""),
        (
            |file| {
                fs::write(file, "OURS").unwrap();
                fs::File::open(file)
                    .unwrap()
                    .set_modified(std::time::SystemTime::UNIX_EPOCH)
                    .unwrap();
            },
            "OURS",
        ),
        (
            |file| {
                let time = fs::metadata(file).unwrap().modified().unwrap();
                fs::remove_file(file).unwrap();
                fs::write(file, "mine").unwrap();
                fs::File::open(file).unwrap().set_modified(time).unwrap();
            },
            "mine",
        ),
    ];
    for (change, expected) in changes {
        let f = Fixture::new();
        f.write(&f.days, &dt("1"), "ours");
        f.drop_in("days/dt=1/_SUCCESS", "");
        assert!(f.reader().seal(&f.days, &dt("1")).unwrap().is_some());
        change(&f.only_file("days/dt=1"));
        let txn = f.reader();
        assert_eq!(read(&txn, &f.days, &dt("1")), expected);
        assert_eq!(txn.seal(&f.days, &dt("1")).unwrap(), None);
        assert!(
            txn.files(&f.days, &dt("1"))
                .unwrap()
                .iter()
                .all(|file| file.note.is_none())
        );
    }
}

#[test]
fn a_copy_of_the_project_is_unchanged_and_stands_alone() {
    let f = Fixture::new();
    f.write(&f.days, &dt("1"), "a");
    let copy = Fixture::new();
    copy_tree(f.root.path(), copy.root.path());
    let seal = |f: &Fixture| f.reader().seal(&f.days, &dt("1")).unwrap().unwrap();
    assert_eq!(seal(&copy), seal(&f));
    let files = copy.reader().files(&copy.days, &dt("1")).unwrap();
    assert_eq!(files[0].note.as_deref(), Some(&json!({ "text": "a" })));

    copy.write(&copy.days, &dt("1"), "b");
    assert_ne!(seal(&copy), seal(&f));
    assert_eq!(
        (f.visible("days"), copy.visible("days")),
        ("a".into(), "b".into())
    );
}

#[test]
fn an_append_keeps_what_is_there_and_an_overwrite_does_not() {
    let f = Fixture::new();
    for (name, text) in [
        ("a", "1"),
        ("sub/a", "2"),
        ("_SUCCESS", ""),
        ("b._COPYING_", "half"),
    ] {
        f.drop_in(&format!("days/1/{name}"), text);
    }
    f.commit(|txn| {
        txn.append(
            &f.days,
            &dt("1"),
            txn.files(&f.days, &dt("1"))?[..1].to_vec(),
        )
    });
    assert_eq!(f.visible("days/1"), "112");
    assert!(f.path("days/1/a_copy_1").exists());
    assert_eq!(
        f.reader().hidden_entries(&f.days, &dt("1")).unwrap(),
        ["_SUCCESS", "b._COPYING_"]
    );
    f.write(&f.days, &dt("1"), "new");
    assert_eq!((f.visible("days"), f.count("days/1")), ("new".into(), 1));
}

#[test]
fn removing_a_partition_does_not_harm_one_that_shares_its_files() {
    let f = Fixture::new();
    f.write(&f.days, &dt("1"), "a");
    f.commit(|txn| txn.replace(&f.days, &dt("2"), txn.files(&f.days, &dt("1"))?));
    let etag = |day| f.reader().files(&f.days, &dt(day)).unwrap()[0].etag.clone();
    assert_eq!(etag("1"), etag("2"));
    f.commit(|txn| txn.drop_partition(&f.days, &dt("1")));
    assert_eq!(f.visible("days"), "a");
    assert_eq!(
        f.reader().files(&f.days, &dt("2")).unwrap()[0].rows,
        Some(1)
    );
}

#[test]
fn a_checkpoint_brings_back_files_partitions_and_absence() {
    let f = Fixture::new();
    f.drop_in("whole/theirs", "foreign");
    let names = [
        f.days.name.clone(),
        f.whole.name.clone(),
        table("made").name,
    ];
    f.commit(|txn| {
        txn.replace(&f.days, &dt("1"), staged(txn, "a"))?;
        txn.checkpoint("first", &names)?;
        txn.replace(&f.days, &dt("1"), staged(txn, "b"))
    });
    f.write(&f.days, &dt("2"), "c");
    f.write(&f.whole, &all(), "ours");
    f.commit(|txn| txn.replace(&*txn.create_table(table("made"))?, &all(), staged(txn, "m")));

    f.commit(|txn| txn.restore("first", &[]));
    assert_eq!(f.visible(""), "aforeign");
    assert_eq!(f.reader().names("default"), ["days", "whole"]);
    f.write(&f.whole, &all(), "again");
    assert_eq!(f.count("_lalian/data"), 7);
    f.commit(|txn| txn.release("first"));
    assert_eq!(f.count("_lalian/data"), 4);
}

#[test]
fn a_checkpoint_whose_file_was_edited_in_place_is_refused() {
    let f = Fixture::new();
    f.write(&f.whole, &all(), "a");
    f.commit(|txn| txn.checkpoint("first", std::slice::from_ref(&f.whole.name)));
    fs::write(f.only_file("whole"), "edited").unwrap();
    let error = f
        .warehouse
        .write()
        .unwrap()
        .restore("first", &[])
        .unwrap_err();
    assert!(
        error.to_string().contains("removed or rewritten"),
        "{error}"
    );
}

#[test]
fn a_table_can_be_dropped_and_made_again_in_one_transaction() {
    let f = Fixture::new();
    let made = Table {
        partition_columns: vec![column("dt")],
        ..table("made")
    };
    f.commit(|txn| {
        txn.replace(
            &*txn.create_table(made.clone())?,
            &dt("1"),
            staged(txn, "old"),
        )
    });
    f.commit(|txn| {
        txn.drop_table(&made)?;
        txn.create_table(made.clone())?;
        assert_eq!(txn.partitions_on_disk(&made)?, []);
        txn.append(&made, &dt("2"), staged(txn, "new"))
    });
    assert_eq!(f.visible("made"), "new");
    assert_eq!(f.reader().partition_specs(&made).unwrap(), [dt("2")]);
}

#[test]
fn a_temporary_table_lasts_for_the_session_and_needs_no_writer() {
    let f = Fixture::new();
    let txn = f.reader();
    let scratch = txn
        .create_table(Table {
            temporary: true,
            ..table("scratch")
        })
        .unwrap();
    txn.append(&scratch, &all(), staged(&txn, "a")).unwrap();
    txn.commit().unwrap();
    drop(txn);
    let files = f.reader().files(&scratch, &all()).unwrap();
    assert_eq!(text_of(&files), "a");
    assert!(!f.path("").exists());
    drop(f);
    assert!(!files[0].place().exists());
}

#[test]
fn a_location_that_holds_more_than_its_table_is_refused() {
    let f = Fixture::new();
    f.write(&f.days, &dt("1"), "a");
    std::os::unix::fs::symlink(f.path("days"), f.root.path().join("alias")).unwrap();
    for (location, reason) in [
        (".", "contains the project"),
        ("warehouse/x/../..", "contains the project"),
        ("warehouse", "own state"),
        ("warehouse/_lalian/data", "own state"),
        ("sql", "project's SQL"),
        ("warehouse/days", "contains the table default.days"),
        ("alias", "contains the table default.days"),
        ("warehouse/days/dt=1", "within the table default.days"),
    ] {
        let txn = f.warehouse.write().unwrap();
        let greedy = txn
            .create_table(Table {
                location: Some(location.into()),
                ..table("greedy")
            })
            .unwrap();
        for refused in [
            txn.replace(&greedy, &all(), Vec::new()),
            txn.drop_table(&greedy),
        ] {
            let error = refused.unwrap_err().to_string();
            assert!(error.contains(reason), "{location}: {error}");
        }
    }
}

#[test]
fn a_partition_value_cannot_leave_its_table() {
    let f = Fixture::new();
    f.write(&f.days, &dt("../x"), "a");
    assert_eq!(f.visible("days/dt=..%2Fx"), "a");
    assert_eq!(f.reader().partition_specs(&f.days).unwrap(), [dt("../x")]);
}

#[test]
fn what_could_not_be_published_is_not_committed() {
    let f = Fixture::new();
    f.drop_in("whole", "a file where the directory should be");
    for (table, spec) in [(&f.whole, all()), (&f.days, dt(&"9".repeat(300)))] {
        let txn = f.warehouse.write().unwrap();
        txn.replace(table, &spec, staged(&txn, "a")).unwrap();
        assert!(txn.commit().is_err());
    }
    assert!(!f.path("_lalian/manifests").exists());
}

#[test]
fn a_directory_that_is_two_partitions_or_none_is_an_error() {
    for (stray, message) in [
        ("days/1/a", "both the partition dt=1"),
        ("days/day=2/a", "not a partition"),
    ] {
        let f = Fixture::new();
        f.drop_in("days/dt=1/a", "");
        f.drop_in("days/_temporary/a", "");
        f.drop_in("days/README", "");
        assert_eq!(f.reader().partition_specs(&f.days).unwrap(), [dt("1")]);
        f.drop_in(stray, "");
        let error = f.reader().partition_specs(&f.days).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn another_format_is_refused() {
    let f = Fixture::new();
    f.drop_in(
        "_lalian/manifests/0000000001.json",
        r#"{"format":2,"catalog":[]}"#,
    );
    assert!(
        matches!(f.warehouse.read(), Err(Error::Usage(message)) if message.contains("format 2"))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_table_on_another_file_system_gets_copies() {
    let elsewhere = TempDir::new_in("/dev/shm").unwrap();
    let f = Fixture::at(TempDir::new().unwrap(), Some(elsewhere.path()));
    f.write(&f.days, &dt("1"), "a");
    f.write(&f.days, &dt("1"), "b");
    f.write(&f.days, &dt("2"), "c");
    f.commit(|txn| txn.drop_partition(&f.days, &dt("2")));
    let listing = listing::Listing::of(elsewhere.path()).unwrap();
    assert_eq!(
        (text_of(&listing.files), listing.hidden),
        ("b".into(), Vec::new())
    );
    assert!(f.reader().seal(&f.days, &dt("1")).unwrap().is_some());
}
