//! The commands, a file each: its flags and help, its call of the library, and how the answer looks.

pub mod audit;
pub mod check;
pub mod cluster;
pub mod completions;
pub mod diff;
pub mod explain;
pub mod history;
pub mod init;
pub mod run;
pub mod snapshot;
pub mod sql;
pub mod status;

use std::cell::OnceCell;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::args::{Cli, Command, Common};
use super::log::Log;
use super::output::Output;
use super::signals::Signals;
use crate::{Day, Error, Options, Project, Result, Rows};

/// Runs the command that `cli` names, until it ends or a signal stops it.
pub async fn run(cli: &Cli, log: &Log, signals: &mut Signals) -> Result<()> {
    let context = &Context {
        common: &cli.common,
        log,
        project: OnceCell::new(),
        #[cfg(feature = "cluster")]
        cluster: OnceCell::new(),
    };
    match &cli.command {
        Command::Init(command) => command.run(context),
        Command::Run(command) => signals.or_stop(command.run(context)).await,
        Command::Status(command) => signals.or_stop(command.run(context)).await,
        Command::Check(command) => signals.or_stop(command.run(context)).await,
        Command::Explain(command) => signals.or_stop(command.run(context)).await,
        Command::Audit(command) => signals.or_stop(command.run(context)).await,
        Command::Snapshot(command) => signals.or_stop(command.run(context)).await,
        Command::History(command) => signals.or_stop(command.run(context)).await,
        Command::Diff(command) => signals.or_stop(command.run(context)).await,
        Command::Sql(command) => command.run(context, signals).await,
        Command::Cluster(command) => command.run(context, signals).await,
        Command::Completions(command) => command.run(),
    }
}

/// What every command has: the common flags, the log, and the project once it asks for it.
pub struct Context<'a> {
    common: &'a Common,
    log: &'a Log,
    project: OnceCell<Project>,
    #[cfg(feature = "cluster")]
    cluster: OnceCell<crate::Cluster>,
}

impl Context<'_> {
    fn options(&self) -> Options {
        Options {
            hivevars: self.common.hivevar.clone(),
            hiveconfs: self.common.hiveconf.clone(),
            threads: self.common.threads.map(NonZeroUsize::get),
            memory: self.common.memory,
            #[cfg(feature = "cluster")]
            cluster: self.cluster.get().cloned(),
        }
    }

    fn project(&self) -> Result<&Project> {
        if let Some(project) = self.project.get() {
            return Ok(project);
        }
        let project = match &self.common.project {
            Some(dir) => Project::open(dir, self.options())?,
            None => Project::find(&here()?, self.options())?,
        };
        Ok(self.project.get_or_init(|| project))
    }

    /// A DAY argument; `yesterday` depends on the project's time zone.
    fn day(&self, typed: &str) -> Result<Day> {
        Day::parse(typed, self.project()?.zone())
    }

    fn optional_day(&self, typed: &Option<String>) -> Result<Option<Day>> {
        typed.as_ref().map(|typed| self.day(typed)).transpose()
    }

    /// Writes a command's one result.
    async fn print(&self, rows: Rows, mut output: Output) -> Result<()> {
        output.rows(rows, &self.project()?.session()?).await?;
        output.finish()
    }
}

fn here() -> Result<PathBuf> {
    std::env::current_dir().map_err(Error::io("find", Path::new("the working directory")))
}
