//! Faults on demand, for the crash tests. Only debug builds have this module.
//!
//! Steps count from 1 in each process. `LALIAN_STEPS=FILE` appends each to FILE as `verb path`.
//! `LALIAN_FAULT` is `fail:N` (step N fails), `kill:N` (the process dies before step N), `stop:N` (it
//! is suspended there), `lose:N` (step N is taken but seems to fail, and all later ones fail) or
//! `full:N` (from step N on, whatever needs space fails). A verb in place of N means its first step.

use std::env;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};

use crate::warehouse::locked;

struct Plan {
    fault: Option<(String, u64)>,
    /// The kind of fault and a verb, until a step with that verb gives it a number.
    awaited: Option<(String, String)>,
    log: Option<File>,
    steps: u64,
}

static PLAN: LazyLock<Mutex<Plan>> = LazyLock::new(|| {
    let awaited = env::var("LALIAN_FAULT").ok().and_then(|text| {
        let (kind, step) = text.split_once(':')?;
        Some((kind.to_owned(), step.to_owned()))
    });
    let fault = (awaited.clone()).and_then(|(kind, step)| Some((kind, step.parse().ok()?)));
    let log = env::var_os("LALIAN_STEPS")
        .and_then(|path| OpenOptions::new().append(true).create(true).open(path).ok());
    Mutex::new(Plan {
        fault,
        awaited,
        log,
        steps: 0,
    })
});

/// Counts and logs a step that is about to be taken, and brings on the fault that is due.
pub fn announce(verb: &str, path: &Path) -> io::Result<()> {
    let mut plan = locked(&PLAN);
    plan.steps += 1;
    if let Some((kind, _)) = plan.awaited.take_if(|(_, awaited)| awaited == verb) {
        plan.fault = Some((kind, plan.steps));
    }
    if let Some(log) = &mut plan.log {
        log.write_all(format!("{verb} {}\n", path.display()).as_bytes())?;
    }
    let needs_space = matches!(verb, "create" | "write" | "link" | "rename");
    match plan
        .fault
        .as_ref()
        .map(|(kind, step)| (kind.as_str(), *step))
    {
        Some(("fail", step)) if step == plan.steps => Err(Errno::IO.into()),
        Some(("full", step)) if step <= plan.steps && needs_space => Err(Errno::NOSPC.into()),
        Some(("kill", step)) if step == plan.steps => Ok(kill_process(getpid(), Signal::KILL)?),
        Some(("stop", step)) if step == plan.steps => Ok(kill_process(getpid(), Signal::STOP)?),
        Some(("lose", step)) if step < plan.steps => Err(Errno::CONNRESET.into()),
        _ => Ok(()),
    }
}

/// Loses the answer to a step that has been taken, if that is due.
pub fn conclude() -> io::Result<()> {
    let plan = locked(&PLAN);
    match &plan.fault {
        Some((kind, step)) if kind == "lose" && *step <= plan.steps => Err(Errno::CONNRESET.into()),
        _ => Ok(()),
    }
}

/// A time that a test can shorten, by giving its seconds in the environment's `variable`.
pub fn tuned(variable: &str, usual: Duration) -> Duration {
    let seconds = env::var(variable).ok().and_then(|text| text.parse().ok());
    seconds.map_or(usual, Duration::from_secs)
}
