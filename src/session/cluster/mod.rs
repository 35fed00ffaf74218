//! Runs statements on Ballista, whose executors scan, compute and write staged files.
//!
//! One INSERT goes like this:
//!
//! 1. The client plans it for as many streams as the cluster has threads, and [`fit`] turns each
//!    scan and the write into a [`step`] that needs nothing from this process.
//! 2. [`vet`] rehearses the plan's way through the [`codec`] and through Ballista's planner. A plan
//!    that would not arrive whole runs on the client.
//! 3. [`job`] submits it. Ballista cuts it into stages, and schedules and shuffles their [`task`]s
//!    on the processes that [`serve`] starts.
//! 4. Each task of the last stage writes files under names of its own, and answers with their list.
//!
//! The invariant: a statement's result comes from one job in which no executor was lost, and a
//! file counts only if that job's answer names it.

mod codec;
mod fit;
mod job;
mod roster;
mod serve;
mod step;
mod task;
mod vet;
mod window;

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use futures::TryStreamExt;

use self::job::{Scheduler, Submission};
pub use self::serve::{serve_executor, serve_scheduler};
use self::step::{StepExec, Storing};
use self::window::Forward;
use super::{Session, Write};
use crate::error::{Error, Result};
use crate::warehouse::write::Layout;
use crate::warehouse::{Partition, Transaction};

/// Is told what a person should know, one line at a time.
pub type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// Up to so many bytes of files are one task's work, which keeps their rows in order.
const SMALL_INPUT: u64 = 2 << 20;
/// About how many bytes of files make one task, once every thread has one.
const TASK_BYTES: u64 = 256 << 20;
/// The most tasks in a stage.
const MOST_PARTITIONS: usize = 4096;

/// A connection to the scheduler of a cluster.
#[derive(Clone)]
pub struct Cluster {
    scheduler: Scheduler,
    notify: Notify,
}

impl Cluster {
    /// Connects to the scheduler at `address`, a `HOST:PORT`, which must have executors of this
    /// version. `notify` hears of statements that run on the client, and of those that run again.
    pub async fn connect(
        address: &str,
        notify: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Self> {
        let scheduler = Scheduler::connect(address).await?;
        scheduler.ready().await?;
        Ok(Self {
            scheduler,
            notify: Arc::new(notify),
        })
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cluster({})", self.scheduler.address)
    }
}

/// A query, with the plan by which the client would run it.
pub(super) struct Errand<'a> {
    session: &'a Session,
    transaction: &'a Transaction,
    query: &'a LogicalPlan,
    local: &'a Arc<dyn ExecutionPlan>,
    state: &'a SessionState,
}

impl Session {
    /// `query`, which reads from `transaction`, and of which `state` has made the plan `local`.
    pub(super) fn errand<'a>(
        &'a self,
        transaction: &'a Transaction,
        query: &'a LogicalPlan,
        local: &'a Arc<dyn ExecutionPlan>,
        state: &'a SessionState,
    ) -> Errand<'a> {
        Errand {
            session: self,
            transaction,
            query,
            local,
            state,
        }
    }
}

impl Errand<'_> {
    /// The query's rows from the session's cluster; `None` if the client is to compute them.
    pub async fn rows(&self) -> Result<Option<SendableRecordBatchStream>> {
        self.run(None).await
    }

    /// The files of `write`, staged by the session's cluster; `None` if the client is to write them.
    pub async fn write(
        &self,
        write: &Write,
        layout: Option<&dyn Layout>,
    ) -> Result<Option<Vec<Partition>>> {
        if self.session.engine.cluster().is_none() {
            return Ok(None);
        }
        let storing = Storing {
            stage: self.transaction.stage()?.address(),
            table: Arc::clone(&write.table),
            fixed: write.fixed.clone(),
            layout: layout.map(Layout::describe).transpose()?,
            strict: self.session.variables.strict(),
        };
        let Some(mut answers) = self.run(Some(storing)).await? else {
            return Ok(None);
        };
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        while let Some(batch) = answers.try_next().await? {
            for Partition { spec, files } in step::from_rows::<Vec<_>>(&batch)?.concat() {
                partitions.entry(spec).or_default().extend(files);
            }
        }
        let partitions = partitions.into_iter().map(|(spec, mut files)| {
            files.sort_by(|a, b| a.name.cmp(&b.name));
            Partition { spec, files }
        });
        Ok(Some(partitions.collect()))
    }

    async fn run(&self, storing: Option<Storing>) -> Result<Option<SendableRecordBatchStream>> {
        let Some(Cluster { scheduler, notify }) = self.session.engine.cluster() else {
            return Ok(None);
        };
        // A query that reads no file has nothing for executors to share.
        let bytes @ 1.. = fit::bytes_read(self.local) else {
            return Ok(None);
        };
        let partitions = self.partitions(bytes, scheduler.ready().await?.threads())?;
        let (engine, variables) = (&self.session.engine, &self.session.variables);
        let config = fit::config(self.state.config().clone(), partitions, self.query)?;
        let state = engine.state_with(variables, config, true);
        let query = Forward::throughout(self.query)?;
        let plan = state.create_physical_plan(&query).await?;
        match self.submission(plan, storing, &state) {
            Ok(submission) => scheduler.run(submission, notify).await.map(Some),
            Err(reason) => {
                notify(&format!("a query runs on the client, because {reason}"));
                Ok(None)
            }
        }
    }

    /// How many tasks a stage has.
    fn partitions(&self, bytes: u64, threads: usize) -> Result<usize> {
        const SETTING: &str = "lalian.cluster.partitions";
        let Some(given) = self.session.variables.setting(SETTING) else {
            let needed = bytes.div_ceil(TASK_BYTES).min(MOST_PARTITIONS as u64) as usize;
            return Ok(if bytes <= SMALL_INPUT {
                1
            } else {
                needed.max(threads)
            });
        };
        let count = given.parse().map(NonZeroUsize::get).ok();
        count.filter(|n| *n <= MOST_PARTITIONS).ok_or_else(|| {
            Error::Usage(format!(
                "{SETTING} must be a number from 1 to {MOST_PARTITIONS}, not `{given}`"
            ))
        })
    }

    /// `plan` as the scheduler takes it, or why it cannot go there.
    fn submission(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        storing: Option<Storing>,
        state: &SessionState,
    ) -> Result<Submission> {
        let mut plan = fit::for_executors(plan, self.transaction)?;
        if let Some(storing) = storing {
            if !self.transaction.is_shared(storing.stage.place()) {
                return Err(fit::obstacle("it writes to the client's own disk"));
            }
            plan = StepExec::over(plan, Arc::new(storing));
        }
        Ok(Submission {
            schema: plan.schema(),
            plan: vet::encoded(&plan, state.config().options())?,
            config: state.config().clone(),
        })
    }
}
