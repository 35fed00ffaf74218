//! A day is a transaction: through a failure or a kill at each step, a full disk, and queries that
//! run meanwhile. The faults are those of `src/warehouse/disk/faults.rs`, which release builds lack.
#![cfg(debug_assertions)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use chrono::NaiveDate;

use crate::support::{Ran, Sandbox, Store};

/// A template, and how to feed it.
pub struct Shape {
    template: &'static str,
    source: &'static str,
    target: &'static str,
    day_format: &'static str,
    /// A row of the source, after its key.
    values: &'static str,
}

pub const PARTITIONED: Shape = Shape {
    template: "lag",
    source: "order_changes",
    target: "order_history",
    day_format: "%Y%m%d",
    values: "C1\tpaid\t1.00",
};

pub const UNPARTITIONED: Shape = Shape {
    template: "left-join",
    source: "user_changes",
    target: "user_history",
    day_format: "%Y-%m-%d",
    values: "Ada\tbasic",
};

/// The contents of each file, by directory and name.
type Tree = BTreeMap<PathBuf, BTreeMap<PathBuf, Vec<u8>>>;

impl Shape {
    /// A project whose last day is due, and all the others built.
    fn nearly_built(&self) -> Sandbox {
        let project = Sandbox::template(self.template);
        project.lalian(&["run", "--through", "20240303"]).ok();
        project
    }

    fn rows(&self, project: &Sandbox) -> Vec<String> {
        project
            .sql(&format!("select * from {}", self.target))
            .sorted_rows()
    }

    /// The target as another program sees it.
    fn visible(&self, project: &Sandbox) -> Tree {
        let root = project.path("warehouse");
        let (mut tree, mut pending) = (Tree::new(), vec![PathBuf::from(self.target)]);
        while let Some(directory) = pending.pop() {
            let files = tree.entry(directory.clone()).or_default();
            for entry in fs::read_dir(root.join(&directory))
                .unwrap()
                .map(Result::unwrap)
            {
                if entry.path().is_dir() {
                    pending.push(directory.join(entry.file_name()));
                } else {
                    files.insert(entry.file_name().into(), fs::read(entry.path()).unwrap());
                }
            }
        }
        tree
    }
}

/// A copy that keeps hard links and times.
fn twin(project: &Sandbox) -> Sandbox {
    let twin = Sandbox::new();
    let copied = Command::new("cp")
        .arg("-a")
        .args([&project.path("."), twin.root()])
        .status();
    assert!(copied.unwrap().success());
    twin
}

fn run_with(project: &Sandbox, fault: &str) -> Ran {
    project
        .command(&["run"])
        .env("LALIAN_FAULT", fault)
        .output()
        .unwrap()
        .into()
}

/// Runs, and returns each step's verb and path.
fn run_logged(project: &Sandbox) -> Vec<(String, PathBuf)> {
    let log = project.path("steps.log");
    Ran::from(
        project
            .command(&["run"])
            .env("LALIAN_STEPS", &log)
            .output()
            .unwrap(),
    )
    .ok();
    let step = |line: &str| {
        line.split_once(' ')
            .map(|(verb, path)| (verb.into(), path.into()))
    };
    project.read(log).lines().filter_map(step).collect()
}

/// The index of the step that renames the manifest into place.
fn commit_point(steps: &[(String, PathBuf)]) -> usize {
    let commits = |(verb, path): &(String, PathBuf)| {
        verb == "rename" && path.parent().unwrap().ends_with("manifests")
    };
    assert_eq!(
        steps.iter().filter(|step| commits(step)).count(),
        1,
        "{steps:#?}"
    );
    steps.iter().position(commits).unwrap()
}

/// The run of one day, and the table before and after it.
struct Day {
    shape: Shape,
    project: Sandbox,
    steps: Vec<(String, PathBuf)>,
    old_rows: Vec<String>,
    old_tree: Tree,
    new_rows: Vec<String>,
}

impl Day {
    fn of(shape: Shape) -> Self {
        let project = shape.nearly_built();
        let finished = twin(&project);
        let steps = run_logged(&finished);
        let (old_rows, new_rows) = (shape.rows(&project), shape.rows(&finished));
        assert_ne!(old_rows, new_rows);
        Self {
            old_tree: shape.visible(&project),
            shape,
            project,
            steps,
            old_rows,
            new_rows,
        }
    }

    /// Runs a twin of `start` into `fault`, and checks what is left and that the next run finishes.
    /// Returns the faulty run, and whether it left the new table.
    fn survive(&self, start: &Sandbox, fault: &str) -> (Ran, bool) {
        let project = twin(start);
        let ran = run_with(&project, fault);
        let (rows, tree) = (self.shape.rows(&project), self.shape.visible(&project));
        let is_new = rows == self.new_rows;
        if !is_new {
            assert_eq!(rows, self.old_rows, "{fault}");
            assert!(
                tree == self.old_tree,
                "{fault} changed a directory before the commit"
            );
            assert_ne!(ran.code, Some(0), "{fault} was not reported");
        }

        project.lalian(&["run"]).ok();
        let finished = self.shape.visible(&project);
        for (directory, files) in &tree {
            let is_whole = [&self.old_tree, &finished]
                .iter()
                .any(|tree| tree.get(directory) == Some(files));
            assert!(is_whole, "{fault} left a mixture in {directory:?}");
        }
        assert!(
            ran.code != Some(0) || tree == finished,
            "{fault} succeeded without publishing"
        );
        assert_eq!(
            fs::read_dir(project.path("warehouse/_lalian/work"))
                .unwrap()
                .count(),
            0
        );
        fs::remove_dir_all(project.path("warehouse/_lalian")).unwrap();
        assert_eq!(
            self.shape.rows(&project),
            self.new_rows,
            "after {fault}, in the directories"
        );
        (ran, is_new)
    }

    fn each_step(&self, kind: &str, check: impl Fn(Ran)) {
        let commit = commit_point(&self.steps);
        for index in 0..self.steps.len() {
            let fault = format!("{kind}:{}", index + 1);
            let (ran, is_new) = self.survive(&self.project, &fault);
            assert_eq!(is_new, index > commit, "{fault}: {ran:?}");
            check(ran);
        }
    }
}

fn fail_each_step(shape: Shape) {
    Day::of(shape).each_step("fail", |ran| {
        assert!(matches!(ran.code, Some(0 | 1)), "{ran:?}")
    });
}

fn kill_at_each_step(shape: Shape) {
    Day::of(shape).each_step("kill", |ran| assert_eq!(ran.code, None, "{ran:?}"));
}

#[test]
fn a_partitioned_table_survives_a_failure_of_each_step() {
    fail_each_step(PARTITIONED);
}

#[test]
fn an_unpartitioned_table_survives_a_failure_of_each_step() {
    fail_each_step(UNPARTITIONED);
}

#[test]
fn a_partitioned_table_survives_a_kill_at_each_step() {
    kill_at_each_step(PARTITIONED);
}

#[test]
fn an_unpartitioned_table_survives_a_kill_at_each_step() {
    kill_at_each_step(UNPARTITIONED);
}

#[test]
fn recovery_survives_a_failure_or_a_kill_at_each_of_its_steps() {
    for day in [PARTITIONED, UNPARTITIONED].map(Day::of) {
        let crashed = twin(&day.project);
        run_with(&crashed, &format!("kill:{}", commit_point(&day.steps) + 2));
        for step in 1..=run_logged(&twin(&crashed)).len() {
            for kind in ["fail", "kill"] {
                assert!(day.survive(&crashed, &format!("{kind}:{step}")).1);
            }
        }
    }
}

#[test]
fn a_full_disk_leaves_the_old_table_or_says_that_the_new_is_committed() {
    for day in [PARTITIONED, UNPARTITIONED].map(Day::of) {
        let commit = commit_point(&day.steps);
        let first_write = day
            .steps
            .iter()
            .position(|(verb, _)| verb == "write")
            .unwrap();
        for index in [first_write, commit / 2, commit, commit + 1] {
            let (ran, is_new) = day.survive(&day.project, &format!("full:{}", index + 1));
            let ran = ran.exits(1).says("No space left");
            assert_eq!(is_new, index > commit);
            assert_eq!(ran.stderr.contains("is committed"), is_new, "{ran:?}");
        }
    }
}

/// Plays `steps` on a disk that keeps only what was synced, and returns what a power cut could lose.
/// A directory is listed while a new entry in it is unsynced.
fn unsynced(steps: &[(String, PathBuf)]) -> BTreeSet<&Path> {
    let mut dirty = BTreeSet::new();
    for (verb, path) in steps {
        match verb.as_str() {
            "sync" => drop(dirty.remove(path.as_path())),
            "write" => drop(dirty.insert(path.as_path())),
            "create" | "link" | "rename" | "swap" => dirty.extend(path.parent()),
            _ => {}
        }
    }
    dirty
}

#[test]
fn everything_is_synced_before_anything_that_depends_on_it() {
    for shape in [PARTITIONED, UNPARTITIONED] {
        let steps = run_logged(&shape.nearly_built());
        let commit = commit_point(&steps);
        let is_ours = |path: &Path| path.iter().any(|name| name == "_lalian");
        // Entries of `work/` and of the stage need not last, and a staged file is synced by its link.
        let is_staged = |path: &Path| {
            path.iter()
                .any(|name| name.to_string_lossy().starts_with("lalian-"))
        };
        let at_risk = |end: usize| -> Vec<_> {
            let dirty = unsynced(&steps[..end]).into_iter();
            dirty
                .filter(|path| !path.ends_with("work") && !is_staged(path))
                .collect()
        };
        assert_eq!(at_risk(commit), [] as [&Path; 0], "at the commit");
        let named = |wanted: &str| -> BTreeSet<_> {
            let taken = steps[..commit].iter().filter(|(verb, _)| verb == wanted);
            taken.map(|(_, path)| path.file_name()).collect()
        };
        let new_files = &named("write") & &named("link");
        assert!(!new_files.is_empty() && new_files.is_subset(&named("sync")));

        let shown = steps
            .iter()
            .position(|(verb, path)| verb != "sync" && !is_ours(path))
            .unwrap();
        assert!(shown > commit);
        assert_eq!(
            at_risk(shown),
            [] as [&Path; 0],
            "when the first directory changes"
        );
        let is_marker =
            |(_, path): &(String, PathBuf)| path.extension().is_some_and(|end| end == "published");
        let marked = steps.iter().position(is_marker).unwrap();
        assert_eq!(
            at_risk(marked),
            [] as [&Path; 0],
            "when the commit is marked as published"
        );
        let removes_version = |(verb, path): &(String, PathBuf)| {
            verb == "remove" && path.parent().unwrap().ends_with("data")
        };
        assert!(
            steps
                .iter()
                .position(removes_version)
                .is_some_and(|removal| removal > marked)
        );
    }
}

/// Each day changes the key `hot` and adds a key, so a history of n days has 2n versions.
pub fn queries_see_whole_days(store: Store, shape: &Shape, publishes: usize) {
    let project = Sandbox::template(shape.template);
    project.remove(format!("warehouse/{}", shape.source));
    let project = project.moved_to(store);
    for (index, day) in NaiveDate::from_ymd_opt(2024, 3, 2)
        .unwrap()
        .iter_days()
        .take(publishes)
        .enumerate()
    {
        let path = format!(
            "warehouse/{}/dt={}/rows",
            shape.source,
            day.format(shape.day_format)
        );
        project.write(path, format!("hot\t{0}\nk{index}\t{0}\n", shape.values));
    }
    // With two day partitions kept, every day removes a directory as well as adding one.
    project.write(
        "lalian.toml",
        project.read("lalian.toml") + "keep_days = 2\n",
    );

    let mut run = project
        .command(&["run"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let script = format!("select * from {}; select 'end';", shape.target).repeat(5);
    let mut seen = BTreeSet::new();
    let mut is_done = false;
    while !is_done {
        is_done = run.try_wait().unwrap().is_some();
        let lines = project.rows(&script);
        for result in lines[..lines.len() - 1].split(|line| line == "end") {
            // For each partition: its versions of `hot`, its other versions, and its open ones.
            let mut counts = BTreeMap::<_, [usize; 3]>::new();
            for row in result {
                let partition = row.split('\t').nth(6);
                let count = counts.entry(partition).or_default();
                count[usize::from(!row.starts_with("hot"))] += 1;
                count[2] += usize::from(row.contains("\t9999"));
            }
            let days: Vec<_> = counts.values().map(|[hot, ..]| *hot).collect();
            assert!(
                counts
                    .values()
                    .all(|[hot, others, open]| hot == others && *open == hot + 1),
                "{result:#?}"
            );
            assert!(
                days.len() <= 3 && days.windows(2).all(|pair| pair[0] + 1 == pair[1]),
                "{days:?}"
            );
            let last = days.last().copied().unwrap_or_default();
            assert!(
                seen.last().is_none_or(|&before| before <= last),
                "went back to day {last}"
            );
            seen.insert(last);
        }
    }
    assert!(run.wait().unwrap().success());
    assert_eq!(seen.last(), Some(&publishes));
    assert!(seen.len() > 2, "no query ran during the run");
}

#[test]
fn queries_during_a_run_see_whole_days() {
    queries_see_whole_days(Store::Disk, &PARTITIONED, 20);
    queries_see_whole_days(Store::Disk, &UNPARTITIONED, 20);
}

#[test]
#[ignore = "takes minutes; the warehouse's unit tests make 200 publishes without SQL"]
fn queries_see_whole_days_through_200_publishes() {
    queries_see_whole_days(Store::Disk, &PARTITIONED, 200);
    queries_see_whole_days(Store::Disk, &UNPARTITIONED, 200);
}
