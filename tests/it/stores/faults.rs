//! A day is a transaction on a server too: through a kill, a failure, an answer that is lost, a
//! writer that sleeps past its lease, and a server that stops. Release builds lack the faults.
#![cfg(debug_assertions)]

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use bytes::Bytes;
use datafusion::parquet::file::reader::{FileReader, SerializedFileReader};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::relay::{Outage, Relay};
use crate::crash::{PARTITIONED, UNPARTITIONED, queries_see_whole_days};
use crate::support::{Ran, Store};
use crate::zipper::{LAG, LEFT_JOIN, Shape, Zipper, builds_nothing, d};

on!([disk, hdfs, s3]: an_unpartitioned_table_survives_a_kill_at_each_step);
on!([hdfs, s3]:
    a_partitioned_table_survives_a_kill_at_each_step,
    a_failure_of_each_step_leaves_the_old_day_or_the_new,
    a_commit_whose_outcome_is_unknown_deletes_nothing,
    a_commit_whose_answer_is_lost_is_read_back,
    a_lease_keeps_other_writers_out_while_it_lasts,
    a_writer_whose_lease_was_taken_over_cannot_commit,
    a_writer_whose_lease_was_taken_over_spoils_no_later_publish,
    a_server_that_stops_leaves_the_old_day_or_the_new,
    queries_during_a_run_see_whole_days,
    garbage_goes_once_no_query_can_need_it,
);

/// What lets a run go on at once after one that could not give up its lease.
const TAKE_OVER: (&str, &str) = ("LALIAN_LEASE", "0");
const NO_GRACE: (&str, &str) = ("LALIAN_GRACE", "0");

/// A project that meets one fault a day. Each day changes the key `hot` and adds a key.
struct Daily {
    zipper: Zipper,
    store: Store,
    /// The value of `hot` on each day so far.
    values: Vec<String>,
    /// More variables for the runs that meet faults.
    variables: Vec<(&'static str, String)>,
}

impl Deref for Daily {
    type Target = Zipper;

    fn deref(&self) -> &Zipper {
        &self.zipper
    }
}

impl Daily {
    /// With enough days built that each further one also ends an old partition or checkpoint.
    fn new(store: Store, shape: &'static Shape) -> Self {
        let (zipper, values) = (Zipper::on(store, shape, &[]), Vec::new());
        let mut daily = Self {
            zipper,
            store,
            values,
            variables: Vec::new(),
        };
        daily.set("keep_days", "2");
        daily.next_day();
        daily.next_day();
        daily.lalian_with(&[NO_GRACE], &["run"]).ok();
        daily
    }

    /// Puts a relay before the S3 server or the name node, and has runs give up on it soon.
    fn relayed(&mut self) -> Relay {
        let relay = Relay::to(self.store.address());
        if self.store == Store::Hdfs {
            self.edit("lalian.toml", &self.store.address(), &relay.address);
        }
        self.variables = vec![
            ("AWS_ENDPOINT_URL", format!("http://{}", relay.address)),
            ("LALIAN_PATIENCE", "2".into()),
        ];
        relay
    }

    fn today(&self) -> u32 {
        self.values.len() as u32
    }

    fn next_day(&mut self) {
        self.values.push(String::new());
        self.correct("A");
    }

    fn correct(&mut self, value: &str) {
        let today = self.today();
        self.values[today as usize - 1] = value.to_owned();
        self.deliver(today, &format!("hot:{value} k{today}:A"));
    }

    fn is_daily(&self) -> bool {
        self.shape.template == LAG.template
    }

    /// The history as known on `last`.
    fn model(&self, last: u32) -> Vec<String> {
        let versions = (1..=last).zip(&self.values).flat_map(|(day, value)| {
            let end = if day < last {
                day.to_string()
            } else {
                String::new()
            };
            [
                format!("hot:{value} {day}-{end}"),
                format!("k{day}:A {day}-"),
            ]
        });
        Vec::from_iter(BTreeSet::from_iter(versions))
    }

    /// Whether a query sees today's history. If not, it must see yesterday's.
    #[track_caller]
    fn is_new(&self, after: &str) -> bool {
        let (
            today,
            Shape {
                columns, target, ..
            },
        ) = (self.today(), self.shape);
        let mut query = format!("SELECT {columns} FROM {target}");
        let (old, mut new) = (self.model(today - 1), self.model(today));
        if self.is_daily() {
            query += &format!(" WHERE dt >= '{}'", self.spelt(today - 1));
            new.extend(old.clone());
            new.sort();
        }
        let seen = self.versions_of(&query);
        assert!(seen == old || seen == new, "after {after}: {seen:?}");
        seen == new
    }

    /// The target as another program sees it.
    fn visible(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = self.files(self.target_dir());
        files.retain(|file| {
            let mut names = file.strip_prefix(self.root()).unwrap().iter();
            !names.any(|name| name.to_string_lossy().starts_with(['.', '_']))
        });
        let files = files.into_iter();
        files.map(|file| (file.clone(), self.bytes(file))).collect()
    }

    /// Asserts that other programs see today's rows, and no others.
    #[track_caller]
    fn is_published(&self, after: &str) {
        let mut rows = BTreeMap::new();
        for (file, bytes) in self.visible() {
            let reader = SerializedFileReader::new(Bytes::from(bytes)).unwrap();
            let count = reader.metadata().file_metadata().num_rows();
            *rows.entry(file.parent().unwrap().to_owned()).or_default() += count;
        }
        let today = self.today();
        let expected = match self.is_daily() {
            true => Vec::from([today - 1, today].map(|day| (self.partition(day), day))),
            false => vec![(self.target_dir(), today)],
        };
        let expected = expected
            .into_iter()
            .map(|(directory, day)| (directory, 2 * i64::from(day)));
        assert_eq!(rows, BTreeMap::from_iter(expected), "after {after}");
    }

    /// Asserts that the next run finishes the day.
    #[track_caller]
    fn recovers(&self, after: &str) {
        let ran = self.lalian_with(&[TAKE_OVER, NO_GRACE], &["run"]);
        assert_eq!(ran.code, Some(0), "after {after}: {ran:?}");
        self.is_published(after);
    }

    /// Starts a run that logs its steps and meets `fault`.
    fn start(&self, fault: &str) -> Child {
        self.write("steps.log", "");
        let mut command = self.command(&["run"]);
        command.env("LALIAN_STEPS", self.path("steps.log"));
        command.envs(self.variables.iter().cloned());
        command.envs([("LALIAN_FAULT", fault), NO_GRACE]);
        command.stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Builds a day without a fault, and returns the numbers of the steps at which one matters.
    fn rehearse(&mut self) -> Vec<usize> {
        self.next_day();
        finish(self.start("none:0")).ok();
        let matters = |step: &String| match self.store {
            Store::Disk => !step.starts_with("sync "),
            _ => step.contains("://"),
        };
        let steps = (1..).zip(self.steps()).filter(|(_, step)| matters(step));
        steps.map(|(number, _)| number).collect()
    }

    /// The steps that the last such run has come to.
    fn steps(&self) -> Vec<String> {
        self.read("steps.log").lines().map(str::to_owned).collect()
    }

    /// The number of the step that commits the day, if that run has come to it.
    fn commit_step(&self) -> Option<usize> {
        let verb = if self.store == Store::Disk {
            "rename "
        } else {
            "commit "
        };
        let commits = |step: &String| step.starts_with(verb) && step.contains("/manifests/");
        self.steps().iter().position(commits).map(|index| index + 1)
    }
}

fn finish(run: Child) -> Ran {
    run.wait_with_output().unwrap().into()
}

/// Builds a day with the fault `kind` at its first step, the next with it at its second, and so on.
fn at_each_step(store: Store, shape: &'static Shape, kind: &str, check: impl Fn(&Ran)) {
    let mut daily = Daily::new(store, shape);
    let mut outcomes = BTreeSet::new();
    for step in daily.rehearse() {
        daily.next_day();
        let before = daily.visible();
        let ran = finish(daily.start(&format!("{kind}:{step}")));
        let Some(taken) = daily.steps().get(step - 1).cloned() else {
            ran.ok();
            continue;
        };
        check(&ran);
        let fault = format!("{kind}:{step} ({taken}): {ran:?}");
        let is_new = daily.is_new(&fault);
        let has_committed = daily.commit_step().is_some_and(|commit| commit != step);
        assert_eq!(is_new, has_committed, "{fault}");
        assert!(
            is_new || daily.visible() == before,
            "{fault} changed a directory"
        );
        if ran.code == Some(0) {
            daily.is_published(&fault);
        }
        daily.recovers(&fault);
        outcomes.insert(is_new);
    }
    assert_eq!(
        outcomes.len(),
        2,
        "the faults were all on one side of the commit"
    );
    assert!(daily.is_new("the last day"));
}

fn was_killed(ran: &Ran) {
    assert_eq!(ran.code, None, "{ran:?}");
}

fn a_partitioned_table_survives_a_kill_at_each_step(store: Store) {
    at_each_step(store, LAG, "kill", was_killed);
}

fn an_unpartitioned_table_survives_a_kill_at_each_step(store: Store) {
    at_each_step(store, LEFT_JOIN, "kill", was_killed);
}

fn ends_cleanly(ran: &Ran) {
    assert!(matches!(ran.code, Some(0 | 1 | 75)), "{ran:?}");
}

fn a_failure_of_each_step_leaves_the_old_day_or_the_new(store: Store) {
    at_each_step(store, LEFT_JOIN, "fail", ends_cleanly);
}

/// The server stops at each of the answers that make up the commit, until it has carried it out.
fn a_commit_whose_outcome_is_unknown_deletes_nothing(store: Store) {
    let mut daily = Daily::new(store, LEFT_JOIN);
    let relay = daily.relayed();
    for answer in 1.. {
        daily.next_day();
        let sleeper = Sleeper::before("commit", &daily).unwrap();
        let commit = daily.commit_step().unwrap();
        relay.plan(Some((Outage::Stop, answer)));
        let ran = sleeper.wake();
        relay.plan(None);
        ran.exits(1).says("may or may not be committed");
        let removes = |step: &&String| step.starts_with("remove ") && !step.contains("/work/");
        assert_eq!(daily.steps()[commit..].iter().find(removes), None);
        let is_new = daily.is_new("the commit");
        daily.recovers("the commit");
        if is_new {
            break;
        }
    }
}

fn a_commit_whose_answer_is_lost_is_read_back(store: Store) {
    let mut daily = Daily::new(store, LEFT_JOIN);
    daily.next_day();
    finish(daily.start("lose:commit"))
        .exits(1)
        .says("is committed");
    assert!(daily.is_new("the commit"));
    builds_nothing(daily.lalian_with(&[TAKE_OVER], &["run"]));
    daily.is_published("the commit");
}

/// A run that has stopped itself. It is killed if a test fails before it is woken.
struct Sleeper(Option<Child>);

impl Sleeper {
    /// `None` if the run has no such step, and so ends.
    fn before(step: &str, daily: &Daily) -> Option<Self> {
        let run = daily.start(&format!("stop:{step}"));
        let events = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let event = waitid(WaitId::Pid(Pid::from_child(&run)), events).unwrap();
        if event.unwrap().stopped() {
            return Some(Self(Some(run)));
        }
        finish(run).ok();
        None
    }

    fn wake(mut self) -> Ran {
        let run = self.0.take().unwrap();
        kill_process(Pid::from_child(&run), Signal::CONT).unwrap();
        finish(run)
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        if let Some(run) = &mut self.0 {
            let _ = run.kill().and_then(|()| run.wait());
        }
    }
}

fn a_lease_keeps_other_writers_out_while_it_lasts(store: Store) {
    let mut daily = Daily::new(store, LEFT_JOIN);

    daily.next_day();
    let sleeper = Sleeper::before("commit", &daily).unwrap();
    daily.run(&[]).exits(75).says("another lalian");
    assert!(!daily.is_new("a second writer"));
    sleeper.wake().ok();
    builds_nothing(daily.run(&[]));

    daily.next_day();
    finish(daily.start("kill:commit"));
    daily.run(&[]).exits(75).says("another lalian");
    std::thread::sleep(std::time::Duration::from_secs(3));
    daily.lalian_with(&[("LALIAN_LEASE", "1")], &["run"]).ok();
    daily.is_published("the lease expired");
}

/// While one writer sleeps, the day is corrected and another builds it. Without grace, even the
/// manifest that fenced the sleeper off is gone when it wakes.
fn a_writer_whose_lease_was_taken_over_cannot_commit(store: Store) {
    let mut daily = Daily::new(store, LEFT_JOIN);
    for (variables, code) in [(&[TAKE_OVER][..], 75), (&[TAKE_OVER, NO_GRACE], 1)] {
        daily.next_day();
        let sleeper = Sleeper::before("commit", &daily).unwrap();
        daily.correct("X");
        daily.lalian_with(variables, &["run"]).ok();
        let published = daily.visible();
        sleeper.wake().exits(code).says("another lalian took over");
        assert!(daily.is_new("it woke") && daily.visible() == published);
        builds_nothing(daily.run(&[]));
    }
}

fn a_writer_whose_lease_was_taken_over_spoils_no_later_publish(store: Store) {
    let mut daily = Daily::new(store, LEFT_JOIN);
    let mut steps = daily.rehearse();
    let commit = daily.commit_step().unwrap();
    let is_publishing = |step: &usize| !daily.steps()[step - 1].contains("/_lalian/");
    // A later day can have a step more, so the one after each is tried too.
    steps.retain(|step| *step > commit && (is_publishing(step) || is_publishing(&(step - 1))));
    assert!(!steps.is_empty());
    for step in steps {
        daily.next_day();
        let sleeper = Sleeper::before(&step.to_string(), &daily).unwrap();
        let taken = daily.steps().remove(step - 1);
        daily.correct("X");
        daily.lalian_with(&[TAKE_OVER], &["run"]).ok();
        let published = daily.visible();

        let ran = sleeper.wake();
        let fault = format!("stop:{step} ({taken}): {ran:?}");
        ends_cleanly(&ran);
        if daily.visible() != published {
            // S3 cannot refuse a copy that was begun under the lease, so its file must be noticed.
            let copy = format!("write {}/", daily.location(daily.target_dir()));
            assert!(store == Store::S3 && taken.starts_with(&copy), "{fault}");
            let from = ["run", "--from", &d(daily.today())];
            daily.run(&[]).exits(2).says(&from[1..].join(" "));
            daily.lalian(&from).ok();
        }
        assert!(daily.is_new(&fault), "{fault}");
        daily.is_published(&fault);
    }
}

fn a_server_that_stops_leaves_the_old_day_or_the_new(store: Store) {
    let mut daily = Daily::new(store, LEFT_JOIN);
    let relay = daily.relayed();
    daily.rehearse();
    let answers = relay.plan(None);

    let mut failures = BTreeSet::new();
    for (outage, moments) in [(Outage::Stop, 8), (Outage::Hiccup, 8), (Outage::Silence, 3)] {
        for moment in 0..moments {
            daily.next_day();
            let plan = (outage, 1 + answers * moment / moments);
            relay.plan(Some(plan));
            let ran = finish(daily.start("none:0"));
            relay.plan(None);
            let fault = format!("{plan:?} of {answers}: {ran:?}");
            ends_cleanly(&ran);
            let is_new = daily.is_new(&fault);
            if ran.code == Some(0) {
                daily.is_published(&fault);
            } else {
                assert!(ran.stderr.contains("://"), "{fault} names no place");
                failures.insert(is_new);
            }
            daily.recovers(&fault);
        }
    }
    assert!(failures.contains(&false), "no outage came before a commit");
}

fn queries_during_a_run_see_whole_days(store: Store) {
    queries_see_whole_days(store, &PARTITIONED, 15);
    queries_see_whole_days(store, &UNPARTITIONED, 15);
}

fn garbage_goes_once_no_query_can_need_it(store: Store) {
    let project = crate::support::Sandbox::new().moved_to(store);
    let overwrite = |variables: &[_], value: &str| {
        let script = format!("INSERT OVERWRITE TABLE t VALUES ('{value}')");
        project.lalian_with(variables, &["sql", "-e", &script])
    };
    let kept = || -> Vec<_> {
        let files = project.contents("warehouse/_lalian").into_values();
        let mut rows: Vec<_> = files.filter(|bytes| bytes.starts_with(b"row ")).collect();
        rows.sort();
        rows.dedup();
        rows.into_iter()
            .map(|row| String::from_utf8(row).unwrap())
            .collect()
    };
    project.sql("CREATE TABLE t (x string)").ok();
    overwrite(&[], "row 1").ok();
    overwrite(&[], "row 2").ok();
    assert_eq!(kept(), ["row 1\n", "row 2\n"]);

    assert_eq!(
        overwrite(&[("LALIAN_FAULT", "kill:commit")], "row 3").code,
        None
    );
    assert_eq!(kept().len(), 3);

    // A server's clock may count whole seconds, and what the last commit replaced may be spared.
    for value in ["other", "row 4"] {
        std::thread::sleep(std::time::Duration::from_secs(1));
        overwrite(&[TAKE_OVER, NO_GRACE], value).ok();
    }
    assert_eq!(kept(), ["row 4\n"]);
    assert_eq!(project.rows("SELECT * FROM t"), ["row 4"]);
    assert_eq!(project.files("warehouse/_lalian/work"), [] as [PathBuf; 0]);
    let locks = project.names("warehouse/_lalian/locks");
    assert!(locks.len() <= 2, "{locks:?}");
}
