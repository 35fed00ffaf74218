//! How an executor runs a task: on threads with our stack, and only for as long as it is wanted.
//!
//! Ballista's own engine leaves a cancelled task running, and sends a failure as its `Debug` text.
//! This one wraps it, to stop such a task and to let the client show the error of a local run.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::serde::protobuf::ShuffleWritePartition;
use ballista_executor::execution_engine::{
    DefaultExecutionEngine, ExecutionEngine, QueryStageExecutor,
};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::{ExecutionPlan, replace_children_if_necessary};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::Notify;
use super::roster::enclose;
use super::step::{Batches, Step, StepExec};
use crate::error::Error;

/// Why a task failed, as the client hears it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Failure {
    /// It could not fetch its input from another executor.
    Shuffle(String),
    Memory(String),
    Other(String),
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        // Only Ballista's words are left of an error that has passed through one of our operators.
        let is_shuffle = error.to_string().contains("Shuffle fetch partition error");
        match Error::from(error) {
            error if is_shuffle => Self::Shuffle(error.to_string()),
            Error::Memory(message) => Self::Memory(message),
            error => Self::Other(error.to_string()),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Shuffle(cause) => Self::Data(format!(
                "an executor cannot fetch rows from another; check their --listen addresses. {cause}"
            )),
            Failure::Memory(message) => Self::Memory(message),
            Failure::Other(message) => Self::Data(message),
        }
    }
}

/// Makes a [`Task`] of each plan that the scheduler sends.
pub(super) struct Tasks {
    /// The threads that compute. Ballista's have too small a stack.
    pub workers: Handle,
    pub notify: Notify,
}

impl ExecutionEngine for Tasks {
    fn create_query_stage_exec(
        &self,
        job: JobId,
        stage: usize,
        task: usize,
        partitions: Vec<usize>,
        writer: Arc<dyn ExecutionPlan>,
        work_dir: &str,
        config: &SessionConfig,
    ) -> Result<Arc<dyn QueryStageExecutor>> {
        let (stop, stopped) = watch::channel(false);
        let tethered = writer.children().into_iter().map(|input| {
            let tether = Tether {
                schema: input.schema(),
                workers: self.workers.clone(),
                stopped: stopped.clone(),
            };
            StepExec::over(Arc::clone(input), Arc::new(tether))
        });
        let writer = replace_children_if_necessary(Arc::clone(&writer), tethered.collect())?;
        let name = format!("job {job}, stage {stage}, task {task}");
        let inner = DefaultExecutionEngine::new()
            .create_query_stage_exec(job, stage, task, partitions, writer, work_dir, config)?;
        Ok(Arc::new(Task {
            name,
            inner,
            stop,
            notify: Arc::clone(&self.notify),
        }))
    }
}

struct Task {
    name: String,
    inner: Arc<dyn QueryStageExecutor>,
    stop: watch::Sender<bool>,
    notify: Notify,
}

/// Stops a task's streams and logs its end, also when its future is dropped.
struct Running<'a> {
    task: &'a Task,
    since: Instant,
    outcome: String,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let (task, seconds) = (self.task, self.since.elapsed().as_secs_f64());
        task.stop.send_replace(true);
        (task.notify)(&format!("{task} after {seconds:.2} s: {}", self.outcome));
    }
}

#[async_trait]
impl QueryStageExecutor for Task {
    async fn execute_query_stage(
        &self,
        task: usize,
        context: Arc<TaskContext>,
    ) -> Result<Vec<ShuffleWritePartition>> {
        (self.notify)(&format!("{self}: started"));
        let mut running = Running {
            task: self,
            since: Instant::now(),
            outcome: "cancelled".to_owned(),
        };
        let result = self.inner.execute_query_stage(task, context).await;
        "done".clone_into(&mut running.outcome);
        result.map_err(|error| {
            running.outcome = format!("failed: {error}");
            // In this form Ballista neither retries the task nor repeats an earlier stage for it.
            DataFusionError::Execution(enclose(&Failure::from(error)))
        })
    }

    fn collect_plan_metrics(&self) -> Vec<MetricsSet> {
        self.inner.collect_plan_metrics()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Computes its input on the workers until the task is stopped.
#[derive(Debug)]
struct Tether {
    schema: SchemaRef,
    workers: Handle,
    stopped: watch::Receiver<bool>,
}

impl Step for Tether {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(self: Arc<Self>, mut input: SendableRecordBatchStream, _: Arc<TaskContext>) -> Batches {
        let mut output = RecordBatchReceiverStream::builder(self.schema(), 2);
        let (sender, mut stopped) = (output.tx(), self.stopped.clone());
        let hand_on = async move {
            while let Some(batch) = input.try_next().await? {
                let sent = sender.send(Ok(batch)).await;
                sent.map_err(|_| Error::Interrupted)?;
            }
            Ok(())
        };
        let until_stopped = async move {
            tokio::select! {
                _ = stopped.wait_for(|stopped| *stopped) => Err(Error::Interrupted.into()),
                result = hand_on => result,
            }
        };
        output.spawn_on(until_stopped, &self.workers);
        output.build().boxed()
    }
}
