//! `lalian run`: carries out each pipeline's plan, in feeding order, under one lock.
//!
//! A new day is one commit, and so is a whole rebuild. The ledger is saved in the commit that
//! publishes the rows, so neither is ever ahead of the other. Whatever fails is rolled back before
//! the next pipeline begins.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use chrono::Utc;

use super::due::{Plan, Step};
use super::ledger::{Build, Input, Inputs, Ledger, Outline, Span};
use super::reshape::columns_of;
use super::scripts::{Scripts, digest};
use super::standing::Standing;
use super::steps::Workday;
use super::survey::Survey;
use super::target::Target;
use super::{Event, EventKind, Pipeline, Project, Spans};
use crate::error::{Error, Result, Source};
use crate::types::{Day, PartitionSpec};
use crate::warehouse::{Mark, Transaction};

/// What [`Project::run`] is asked to do. The default builds every day that is due.
#[derive(Debug, Clone, Default)]
pub struct RunOptions {
    /// Only this pipeline.
    pub pipeline: Option<String>,
    /// Build no later day, and fail unless this one ends up built.
    pub through: Option<Day>,
    /// Rebuild from this day on.
    pub from: Option<Day>,
    /// First audit the target as it is, and record it as built through this day.
    pub adopt: Option<Day>,
    /// First record that what is unusual about these days is intended.
    pub accept: Vec<Day>,
    /// Run and audit, but publish nothing.
    pub dry_run: bool,
}

impl Project {
    /// Builds every day that is due, and tells `observer` how it goes.
    ///
    /// A pipeline that stops does not hold up the others; the gravest error is returned. To cancel
    /// a run, drop its future: the days that were published stay, and the rest is discarded.
    pub async fn run(
        &self,
        options: &RunOptions,
        observer: &(dyn Fn(Event) + Send + Sync),
    ) -> Result<()> {
        let pipelines = self.select(options.pipeline.as_deref())?;
        if let (Some(from), Some(through)) = (options.from, options.through)
            && from > through
        {
            return Err(Error::Usage(format!(
                "--from {from} is after --through {through}"
            )));
        }
        let txn = Arc::new(self.warehouse().write()?);
        let run = |pipeline| Run {
            project: self,
            pipeline,
            txn: &txn,
            options,
            observer,
        };
        let mut stops = Vec::new();
        for pipeline in &pipelines {
            match run(pipeline).all_days(pipelines.len() == 1).await {
                Ok(stop) => stops.extend(stop.map(|stop| (pipeline, stop))),
                Err(error) => {
                    // A rollback would take back a dry run's days, which later pipelines read.
                    if !options.dry_run && txn.rollback().is_err() {
                        // The store is out of reach, and only this error says what was committed.
                        return Err(error);
                    }
                    stops.push((pipeline, error));
                    if options.dry_run {
                        break;
                    }
                }
            }
        }
        // Days that were kept for another pipeline may have been read by now.
        for pipeline in &pipelines {
            let feeds = self.pipelines().iter().any(|other| pipeline.feeds(other));
            if feeds
                && stops
                    .iter()
                    .all(|(_, stop)| matches!(stop, Error::Later(_)))
            {
                let mut ledger = Ledger::load(&txn, &pipeline.target)?;
                if run(pipeline).expire(&mut ledger)? {
                    run(pipeline).commit(&mut ledger)?;
                }
            }
        }

        stops.sort_by_key(|(_, stop)| matches!(stop, Error::Later(_)));
        let mut stops = stops.into_iter();
        let gravest = stops.next();
        for (pipeline, stop) in stops {
            let message = stop.to_string();
            let message = message
                .strip_prefix(&format!("{}: ", pipeline.name))
                .unwrap_or(&message);
            run(pipeline).tell(EventKind::Stopped {
                message: message.to_owned(),
            });
        }
        gravest.map_or(Ok(()), |(_, error)| Err(error))
    }
}

/// One pipeline's part in a run.
pub(super) struct Run<'a> {
    pub project: &'a Project,
    pub pipeline: &'a Pipeline,
    pub txn: &'a Arc<Transaction>,
    pub options: &'a RunOptions,
    observer: &'a (dyn Fn(Event) + Send + Sync),
}

impl Run<'_> {
    /// Gives the reason for which it stopped between two days; an error leaves work to roll back.
    async fn all_days(&self, is_alone: bool) -> Result<Option<Error>> {
        let RunOptions {
            through,
            from,
            adopt,
            ..
        } = *self.options;
        let scripts = Scripts::read(self.project.root(), self.pipeline)?;
        let mut standing = Standing::load(self.project, self.pipeline, self.txn, through).await?;
        if let Some(day) = adopt {
            self.adopt(&mut standing, &scripts, day, is_alone).await?;
        }
        self.accept(&mut standing).await?;

        let Plan {
            rebuild,
            steps,
            stop,
        } = standing.plan(from)?;
        self.warn_of_sources(&standing);
        if self
            .project
            .session()?
            .variables()
            .get("hivevar:dt")
            .is_some()
        {
            self.warn("a run sets ${dt} itself; to name a day, use --through or --from".to_owned());
        }
        if stop.is_none() || !steps.is_empty() {
            self.tell(EventKind::Planned {
                days: steps.iter().map(|step| step.day).collect(),
            });
        }
        if !steps.is_empty() {
            self.note_shared(&mut standing)?;
        }
        let mut rebuilt = 0;
        if let Some(rebuild) = rebuild {
            rebuilt = steps
                .partition_point(|step| step.day <= rebuild.through || step.previous.is_none());
            self.rebuild(&mut standing, &scripts, rebuild, &steps[..rebuilt])
                .await?;
        }
        for step in &steps[rebuilt..] {
            let built = self.build(&mut standing, &scripts, step).await;
            built.map_err(|error| with_note(error, &standing_before(step)))?;
            self.publish(&mut standing.ledger, std::slice::from_ref(step))?;
        }
        if steps.is_empty() && (self.expire(&mut standing.ledger)? || standing.is_refreshed) {
            self.commit(&mut standing.ledger)?;
        }
        Ok(stop.or_else(|| standing.calendar().shortfall(through?)))
    }

    /// Runs and audits one step, and enters it in the ledger.
    pub(super) async fn build(
        &self,
        standing: &mut Standing<'_>,
        scripts: &Scripts,
        step: &Step,
    ) -> Result<()> {
        let (day, started) = (step.day, Instant::now());
        // A caller that wants to cancel gets its turn, however small the days are.
        tokio::task::yield_now().await;
        let script = scripts.for_day(step.previous.is_none())?;
        self.keep_untouched(standing, scripts, step)?;

        // The transaction remembers this listing, so these are the files that the SQL reads.
        let read = Survey::take(self.txn, self.pipeline, &standing.upstream, step.reads())?;
        self.refuse_disturbed(&standing.survey, &read, step)?;
        self.tell(EventKind::Started { day });
        let is_accepted = standing.calendar().is_accepted(day);
        let hashing = read.inputs(&standing.ledger);
        let (workday, mark) = (self.workday(step), self.txn.mark());
        let (inputs, changes) = tokio::join!(hashing, workday.build(scripts, is_accepted));
        // A file that is being rewritten is also the likeliest cause of a failure.
        if read.has_files_of_others() {
            let now = self.project.warehouse().read()?;
            let now = Survey::take(&now, self.pipeline, &standing.upstream, step.reads())?;
            self.refuse_disturbed(&read, &now, step)?;
        }
        // An audit would only show the effect of this, and offer to accept it.
        if matches!(changes, Ok(_) | Err(Error::Audit(_))) {
            self.refuse_misdirected(&mark, &script, step)?;
        }
        let (changes, inputs) = (changes?, inputs?);

        // An acceptance that has lapsed would hold again once the newer files had expired.
        let accepted = standing
            .ledger
            .head
            .accepted
            .range(step.reads())
            .map(|(day, _)| *day);
        let lapsed: Vec<_> = accepted
            .filter(|day| !standing.calendar().is_accepted(*day))
            .collect();
        standing
            .ledger
            .head
            .accepted
            .retain(|day, _| !lapsed.contains(day));

        let span = Span {
            first: step.first,
            init: step.init,
            last: day,
            adopted: None,
        };
        self.enter(standing, scripts, step, span, Some(digest(&script)), inputs)?;
        standing.ledger.record_mut(day).staged = self.staged(scripts, step, &mark)?;
        if let Some(spec) = standing.target.foreign(&standing.ledger)? {
            return Err(self.wrote_another_day(&script, &spec, day));
        }
        let seconds = started.elapsed().as_secs_f64();
        self.tell(EventKind::Built {
            day,
            opened: changes.opened,
            closed: changes.closed,
            seconds,
        });
        Ok(())
    }

    /// Refuses a script that has written another day's partition since `mark`, or that does not
    /// write the target at all.
    fn refuse_misdirected(&self, mark: &Mark, script: &Arc<Source>, step: &Step) -> Result<()> {
        let (pipeline, day) = (self.pipeline, step.day);
        let target = Target::new(pipeline, self.txn)?;
        let written = self.txn.written_since(mark, &target.zipper.table)?;
        if pipeline.day_partition.is_some()
            && let Some(spec) = written.iter().find(|spec| target.day_of(spec) != Some(day))
        {
            return Err(self.wrote_another_day(script, spec, day));
        }
        // An insert into dynamic partitions writes none if it has no rows.
        if written.is_empty()
            && !self
                .workday(step)
                .footprint(script)?
                .writes
                .contains_key(&pipeline.target)
        {
            return Err(Error::Usage(format!(
                "{}: {} does not write {}, the target, so {day} was not published. Add an INSERT \
                 for it, or correct `target` in lalian.toml.",
                pipeline.name, script.name, pipeline.target
            )));
        }
        Ok(())
    }

    fn wrote_another_day(&self, script: &Source, spec: &PartitionSpec, day: Day) -> Error {
        Error::Usage(format!(
            "{}: {} wrote the partition {spec}; with a day_partition, a day writes only its own, \
             '${{dt}}'. {day} was not published.",
            self.pipeline.name, script.name
        ))
    }

    /// Records the target, as it now is, as that of the step's day.
    pub(super) fn enter(
        &self,
        standing: &mut Standing<'_>,
        scripts: &Scripts,
        step: &Step,
        span: Span,
        sql: Option<u64>,
        inputs: BTreeMap<Day, Inputs>,
    ) -> Result<()> {
        let Standing { ledger, target, .. } = standing;
        for (day, inputs) in inputs.into_iter().filter(|(_, inputs)| !inputs.is_empty()) {
            ledger.record_mut(day).inputs = inputs;
        }
        let adopted = span
            .adopted
            .or(ledger.head.span.and_then(|span| span.adopted));
        ledger.head.span = Some(Span { adopted, ..span });
        let kept = Some(target.fingerprint(step.day)?);
        ledger.record_mut(step.day).build = Some(Build {
            at: Utc::now(),
            sql,
            kept,
        });
        let carried = self.carried(scripts, step)?;
        target.keep(step.day, carried.clone())?;
        let columns = columns_of(&*self.txn.require_table(&self.pipeline.target)?);
        ledger
            .head
            .set_outline(step.day, Outline { columns, carried });
        self.note_left(scripts, step)?;
        self.expire(ledger).map(drop)
    }

    pub(super) fn workday(&self, step: &Step) -> Workday<'_> {
        Workday {
            project: self.project,
            pipeline: self.pipeline,
            txn: self.txn,
            step: *step,
        }
    }

    fn refuse_disturbed(&self, before: &Survey, after: &Survey, step: &Step) -> Result<()> {
        match before.first_disturbed(after, step.reads()) {
            Some((day, source)) => Err(Error::Later(format!(
                "{}: {day} of {source} changed during the run, so {} was not published. Run again \
                 when its files are complete; a ready_marker makes runs wait for that.",
                self.pipeline.name, step.day
            ))),
            None => Ok(()),
        }
    }

    /// Applies `keep_days`, sparing the days that a pipeline downstream has yet to read.
    fn expire(&self, ledger: &mut Ledger) -> Result<bool> {
        let Pipeline {
            target, keep_days, ..
        } = self.pipeline;
        if keep_days.is_none() {
            return Ok(false);
        }
        let readers = self
            .project
            .pipelines()
            .iter()
            .filter(|other| self.pipeline.feeds(other));
        let readers = readers.map(|reader| Ledger::load(self.txn, &reader.target));
        let readers = readers.collect::<Result<Vec<_>>>()?;
        Target::new(self.pipeline, self.txn)?.expire(ledger, |ledger, day| {
            let built = ledger.build(day).map(|build| build.at);
            readers.iter().any(|reader| {
                let input = reader
                    .record(day)
                    .and_then(|record| record.inputs.get(target));
                let is_read = matches!(input, Some(Input::Built(at)) if Some(*at) == built);
                let adopted = reader.head.span.and_then(|span| span.adopted);
                !is_read && Some(day) > adopted && !reader.predates(day, target)
            })
        })
    }

    pub(super) fn publish(&self, ledger: &mut Ledger, steps: &[Step]) -> Result<()> {
        self.commit(ledger)?;
        if !self.options.dry_run && !steps.is_empty() {
            self.tell(EventKind::Published {
                days: steps.iter().map(|step| step.day).collect(),
            });
        }
        Ok(())
    }

    /// A dry run goes on in the same transaction, which is dropped at its end.
    pub(super) fn commit(&self, ledger: &mut Ledger) -> Result<()> {
        ledger.save(self.txn)?;
        if self.options.dry_run {
            Ok(())
        } else {
            self.txn.commit()
        }
    }

    fn warn_of_sources(&self, standing: &Standing<'_>) {
        let Survey { days, strays } = &standing.survey;
        for (source, value) in strays {
            let format = &self.pipeline.day_format;
            self.warn(format!(
                "`{value}` of {source} is no day in the format {format}, so it is left out"
            ));
        }
        if let (Some(adopted), unheeded @ [_, ..]) = (
            standing.ledger.head.span.and_then(|span| span.adopted),
            standing.calendar().unheeded().as_slice(),
        ) {
            self.warn(format!(
                "the source files of {} are newer than the last build, but no repair goes behind \
                 the adopted day, {adopted}. To apply a correction, change the rows with `lalian \
                 sql`, and then adopt the table again",
                Spans(unheeded)
            ));
        }
        if days.is_empty() && standing.ledger.head.span.is_none() {
            for source in &self.pipeline.sources {
                let table = self.txn.table(source);
                let directory = table.map(|table| self.txn.directory(&table, &Default::default()));
                if let Some(Ok(directory)) = directory {
                    self.warn(format!(
                        "{source} has no days yet, in {}",
                        directory.display()
                    ));
                }
            }
        }
    }

    pub(super) fn warn(&self, message: String) {
        self.tell(EventKind::Warning { message });
    }

    pub(super) fn tell(&self, kind: EventKind) {
        (self.observer)(Event {
            pipeline: self.pipeline.name.clone(),
            kind,
        });
    }
}

/// What is published if `step` fails.
fn standing_before(step: &Step) -> String {
    match step.previous {
        Some(previous) => format!(
            "{} was not published; the table stays as of {previous}.",
            step.day
        ),
        None => format!("{} was not published; the table stays empty.", step.day),
    }
}

/// Adds a sentence to an error in data or an audit.
pub(super) fn with_note(error: Error, note: &str) -> Error {
    match error {
        Error::Data(message) => Error::Data(format!("{message}\n{note}")),
        Error::Audit(message) => Error::Audit(format!("{message}\n{note}")),
        other => other,
    }
}
