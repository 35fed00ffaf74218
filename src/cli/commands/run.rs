//! `lalian run`: its flags, its progress bar and its closing summary.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;

use super::Context;
use super::cluster::ClusterArgs;
use crate::cli::log::{Level, Log};
use crate::cli::style::counted;
use crate::{Event, EventKind, Result, RunOptions};

/// Build every day that is due, in order; always safe to run again
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian run
  lalian run --through yesterday --log-format json
  lalian run orders --from 2024-03-02 --dry-run")]
pub struct Run {
    /// Only this pipeline [default: all, in the order in which they feed each other]
    pipeline: Option<String>,
    /// Stop after DAY, and exit 75 unless it ends up built
    #[arg(long, value_name = "DAY")]
    through: Option<String>,
    /// Rebuild from DAY on, with today's SQL
    #[arg(long, value_name = "DAY")]
    from: Option<String>,
    /// Run and audit, but publish nothing
    #[arg(long)]
    dry_run: bool,
    /// Audit a target that something else wrote, and record it as built through DAY
    #[arg(long, value_name = "DAY")]
    adopt: Option<String>,
    /// Record that what stopped DAY is intended, such as a gap or a mass deletion
    #[arg(long, value_name = "DAY")]
    accept: Vec<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Run {
    pub async fn run(&self, context: &Context<'_>) -> Result<()> {
        let progress = Mutex::new(Progress::new(context.log, self.dry_run));
        let progress = || progress.lock().unwrap_or_else(PoisonError::into_inner);
        self.cluster.connect(context).await?;
        let project = context.project()?;
        let accept = self.accept.iter().map(|day| context.day(day));
        let options = RunOptions {
            pipeline: self.pipeline.clone(),
            through: context.optional_day(&self.through)?,
            from: context.optional_day(&self.from)?,
            adopt: context.optional_day(&self.adopt)?,
            accept: accept.collect::<Result<_>>()?,
            dry_run: self.dry_run,
        };
        (project.run(&options, &|event| progress().see(&event))).await
    }
}

/// What a run has done so far.
#[derive(Debug, Default, Serialize)]
struct Totals {
    dry_run: bool,
    days_built: usize,
    days_published: usize,
    versions_opened: u64,
    versions_closed: u64,
}

/// Reports a run's events, and sums them up when it is dropped, however the run ended.
struct Progress<'a> {
    log: &'a Log,
    bar: ProgressBar,
    totals: Totals,
}

impl<'a> Progress<'a> {
    fn new(log: &'a Log, dry_run: bool) -> Self {
        Self {
            log,
            bar: ProgressBar::hidden(),
            totals: Totals {
                dry_run,
                ..Totals::default()
            },
        }
    }

    fn see(&mut self, event: &Event) {
        let mut level = Level::Info;
        match &event.kind {
            EventKind::Planned { days } => self.start_bar(&event.pipeline, days.len()),
            EventKind::Started { day } => self.bar.set_message(day.to_string()),
            EventKind::Built { opened, closed, .. } => {
                self.totals.days_built += 1;
                self.totals.versions_opened += opened;
                self.totals.versions_closed += closed;
                self.bar.inc(1);
            }
            EventKind::Published { days } => self.totals.days_published += days.len(),
            EventKind::Warning { .. } => level = Level::Warning,
            EventKind::Stopped { .. } => level = Level::Error,
            _ => {}
        }
        // A person gets one line for an ordinary day; a scheduler's log gets every step.
        let is_routine = match &event.kind {
            EventKind::Started { .. } => true,
            EventKind::Published { days } => days.len() == 1,
            _ => false,
        };
        if self.log.is_json() || !is_routine {
            let report = || self.log.event(level, &event.to_string(), json!(event));
            self.bar.suspend(report);
        }
    }

    fn start_bar(&mut self, pipeline: &str, days: usize) {
        const TEMPLATE: &str =
            "{spinner} {prefix:.bold} {msg} {bar:30.green/dim} {pos}/{len} days, {elapsed}";
        self.bar.finish_and_clear();
        if self.log.is_watched()
            && days > 0
            && let Ok(style) = ProgressStyle::with_template(TEMPLATE)
        {
            self.bar = ProgressBar::new(days as u64)
                .with_style(style.progress_chars("━╸─"))
                .with_prefix(pipeline.to_owned());
            self.bar.enable_steady_tick(Duration::from_millis(100));
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        let totals = &self.totals;
        self.log.summarise(json!(totals));
        if totals.days_built > 0 && !self.log.is_json() {
            let built = counted(totals.days_built, "day");
            let outcome = match totals.days_published {
                _ if totals.dry_run => format!("dry run: built {built} and published nothing"),
                all if all == totals.days_built => format!("published {built}"),
                some => format!("built {built} and published {some}"),
            };
            let seconds = self.log.elapsed().as_secs_f64();
            self.log.info(&format!("{outcome} in {seconds:.2} s"));
        }
    }
}
