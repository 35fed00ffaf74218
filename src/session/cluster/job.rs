//! The client's side of a job: submit it, watch it, fetch its rows, and clear up after it.
//!
//! Ballista would repeat only the tasks of a lost executor. A task need not make the same rows
//! twice (`rand()`, ties in `row_number()`), and a mix of two runs could hold a row twice or not at
//! all. So a job during which an executor is lost is dropped, and submitted again whole.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, thread};

use ballista_core::client::BallistaClient;
use ballista_core::extension::SessionConfigHelperExt;
use ballista_core::serde::protobuf::execute_query_failure_result::Failure as Refusal;
use ballista_core::serde::protobuf::execute_query_params::Query;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams, KeyValuePair,
    PartitionLocation, execute_query_result, job_status,
};
use ballista_core::version::insert_version_header;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExtensionNode, PhysicalPlanNode};
use futures::{StreamExt, TryStreamExt, stream};
use tonic::transport::{Channel, Endpoint};

use super::Notify;
use super::roster::{QUESTION, Roster, disclose};
use super::serve::SILENCE;
use super::task::Failure;
use crate::error::{Error, Result};

/// The size of the largest message between the processes of a cluster.
pub(super) const MESSAGE_BYTES: usize = 512 << 20;
/// How long the scheduler has to answer a call.
const PATIENCE: Duration = Duration::from_secs(20);
/// How long a job's clearing up may hold up the client.
const FAREWELL: Duration = Duration::from_secs(5);
/// The longest pause between two questions about a job.
const POLL: Duration = Duration::from_millis(100);
/// The pause between two looks at the roster while a job runs.
const ROLL_CALL: Duration = Duration::from_millis(500);
/// How many times a job is submitted before its losses are an error.
const ATTEMPTS: usize = 4;

/// A plan that is ready to go.
pub(super) struct Submission {
    pub plan: Vec<u8>,
    pub schema: SchemaRef,
    pub config: SessionConfig,
}

/// A connection to a scheduler.
#[derive(Clone)]
pub(super) struct Scheduler {
    pub address: Arc<str>,
    client: SchedulerGrpcClient<Channel>,
}

/// A job that was submitted. Dropping it stops its tasks and removes their shuffle files.
struct Job {
    address: Arc<str>,
    id: String,
    has_ended: bool,
}

/// The host and the port in `address`.
pub(super) fn host_and_port(address: &str) -> Result<(&str, u16)> {
    let parts = address.rsplit_once(':');
    let parts = parts.filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@']));
    (parts.and_then(|(host, port)| Some((host, port.parse().ok()?)))).ok_or_else(|| {
        Error::Usage(format!(
            "`{address}` is not a scheduler's address; write HOST:PORT, such as localhost:50050"
        ))
    })
}

/// The innermost cause of `error`, which is the one in plain words.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |cause| cause.source());
    causes.last().unwrap_or(error).to_string()
}

fn unreachable(address: &str, cause: impl fmt::Display) -> Error {
    Error::Data(format!(
        "cannot reach the scheduler at {address}: {cause}. Start one with `lalian cluster scheduler`."
    ))
}

impl Scheduler {
    pub async fn connect(address: &str) -> Result<Self> {
        host_and_port(address)?;
        let connect = async {
            let endpoint = Endpoint::new(format!("http://{address}"))?;
            let endpoint = endpoint.connect_timeout(PATIENCE).timeout(PATIENCE);
            endpoint.connect().await
        };
        let channel = connect.await;
        let channel = channel.map_err(|error| unreachable(address, root_cause(&error)))?;
        Ok(Self {
            address: address.into(),
            client: SchedulerGrpcClient::new(channel)
                .max_encoding_message_size(MESSAGE_BYTES)
                .max_decoding_message_size(MESSAGE_BYTES),
        })
    }

    fn failed(&self, status: &tonic::Status) -> Error {
        match std::error::Error::source(status) {
            Some(cause) => unreachable(&self.address, root_cause(cause)),
            None => self.says(status.message()),
        }
    }

    fn says(&self, words: &str) -> Error {
        Error::Data(format!("the scheduler at {} says: {words}", self.address))
    }

    /// Gives the new job's id, or the words with which the scheduler refuses `plan`.
    async fn submit(
        &self,
        plan: Vec<u8>,
        settings: Vec<KeyValuePair>,
    ) -> Result<Result<String, String>> {
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(Query::PhysicalPlan(plan)),
            settings,
            session_id: "lalian".to_owned(),
            operation_id: String::new(),
        });
        insert_version_header(request.metadata_mut());
        let response = self.client.clone().execute_query(request).await;
        let response = response.map_err(|status| self.failed(&status))?;
        Ok(match response.into_inner().result {
            Some(execute_query_result::Result::Success(queued)) => Ok(queued.job_id),
            Some(execute_query_result::Result::Failure(refused)) => Err(match refused.failure {
                Some(Refusal::PlanParsingFailure(words)) => words,
                other => format!("{other:?}"),
            }),
            None => Err("nothing".to_owned()),
        })
    }

    /// Who is in the cluster now, all of whom have this version.
    pub async fn roster(&self) -> Result<Roster> {
        let node = PhysicalExtensionNode {
            node: QUESTION.to_vec(),
            inputs: Vec::new(),
        };
        let (physical_plan_type, mut plan) = (Some(PhysicalPlanType::Extension(node)), Vec::new());
        PhysicalPlanNode { physical_plan_type }.try_encode(&mut plan)?;
        let answer = self.submit(plan, Vec::new()).await?.err();
        let roster: Roster = answer.as_deref().and_then(disclose).ok_or_else(|| {
            Error::Usage(format!(
                "the scheduler at {} is not lalian's; start it with `lalian cluster scheduler`",
                self.address
            ))
        })?;
        roster.check_versions(&self.address)?;
        Ok(roster)
    }

    /// The same, of a cluster that can take work.
    pub async fn ready(&self) -> Result<Roster> {
        let (roster, address) = (self.roster().await?, &self.address);
        if roster.executors.is_empty() {
            return Err(Error::Data(format!(
                "the scheduler at {address} has no executors. Start one with \
                 `lalian cluster executor --scheduler {address}`."
            )));
        }
        Ok(roster)
    }

    /// Runs `submission` to its end, and starts to fetch its rows.
    pub async fn run(
        &self,
        submission: Submission,
        notify: &Notify,
    ) -> Result<SendableRecordBatchStream> {
        for attempt in 0..ATTEMPTS {
            let roster = self.ready().await?;
            if attempt > 0 {
                notify("an executor was lost, so the query starts again on the others");
            }
            let settings = submission.config.to_key_value_pairs();
            let id = self.submit(submission.plan.clone(), settings).await?;
            let mut job = Job {
                address: Arc::clone(&self.address),
                id: id.map_err(|words| self.says(&words))?,
                has_ended: false,
            };
            let Some(mut places) = self.watch(&mut job, roster).await? else {
                continue;
            };
            places.sort_by_key(|place| place.partition_id.as_ref().map(|id| id.partition_id));
            let batches = stream::iter(places).then(fetch).try_flatten();
            let batches = batches.map_err(move |cause| {
                let (Job { id, .. }, cause) = (&job, Error::from(cause));
                Error::Data(format!(
                    "an executor did not hand over the result of job {id}; try again. {cause}"
                ))
                .into()
            });
            let batches = RecordBatchStreamAdapter::new(submission.schema, batches);
            return Ok(Box::pin(batches));
        }
        Err(Error::Data(format!(
            "an executor was lost in each of {ATTEMPTS} runs of a query; see the executors' logs"
        )))
    }

    /// Where the result of `job` lies; `None` once an executor that may have worked on it is lost.
    async fn watch(
        &self,
        job: &mut Job,
        mut seen: Roster,
    ) -> Result<Option<Vec<PartitionLocation>>> {
        use job_status::Status::{Failed, Successful};
        let (started, mut cut_off) = (Instant::now(), None);
        let mut called = started;
        loop {
            tokio::time::sleep((started.elapsed() / 16).min(POLL)).await;
            let job_id = job.id.clone();
            let mut client = self.client.clone();
            let response = client.get_job_status(GetJobStatusParams { job_id }).await;
            let status = response.map_err(|status| self.failed(&status))?;
            let status = status.into_inner().status.and_then(|job| job.status);
            job.has_ended = matches!(status, Some(Successful(_) | Failed(_)));
            if !job.has_ended && called.elapsed() < ROLL_CALL {
                continue;
            }
            // Asked second, so that it shows every loss that came before the job's end.
            let now = self.roster().await?;
            if !seen.executors.is_subset(&now.executors) {
                return Ok(None);
            }
            (seen, called) = (now, Instant::now());
            match status {
                Some(Successful(done)) => return Ok(Some(done.partition_location)),
                Some(Failed(failed)) => {
                    let failure = disclose(&failed.error);
                    let failure = failure.ok_or_else(|| self.says(&failed.error))?;
                    // The scheduler takes a while to miss an executor that another cannot reach.
                    let since = cut_off.get_or_insert_with(Instant::now);
                    if !matches!(failure, Failure::Shuffle(_)) || since.elapsed() > 2 * SILENCE {
                        return Err(failure.into());
                    }
                }
                _ => {}
            }
        }
    }
}

/// The rows of one partition of a job's result.
async fn fetch(place: PartitionLocation) -> datafusion::error::Result<SendableRecordBatchStream> {
    let layout = place.layout();
    let (Some(executor), Some(partition)) = (place.executor_meta, place.partition_id) else {
        return Err(Error::Data("The scheduler does not say which.".to_owned()).into());
    };
    let fetched = async {
        let (host, port) = (&executor.host, executor.port as u16);
        let client = BallistaClient::try_new(host, port, MESSAGE_BYTES, false, None, 2, 300, 0, 0);
        let (mut client, partition) = (client.await?, partition.into());
        let rows = client.fetch_partition(&executor.id, &partition, place.file_id, layout, true);
        rows.await
    };
    (fetched.await).map_err(|error| Error::Data(error.to_string()).into())
}

impl Drop for Job {
    fn drop(&mut self) {
        let (address, job_id, has_ended) = (&self.address, self.id.clone(), self.has_ended);
        let clear_up = async {
            let mut client = Scheduler::connect(address).await.ok()?.client;
            if !has_ended {
                let job_id = job_id.clone();
                client.cancel_job(CancelJobParams { job_id }).await.ok()?;
            }
            let everything = CleanJobDataParams {
                job_id,
                remove_stage_ids: Vec::new(),
            };
            client.clean_job_data(everything).await.ok()
        };
        // The caller's runtime may be shutting down. What is not cleared up now expires later.
        let apart = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build().ok()?;
            let outcome =
                runtime.block_on(async { tokio::time::timeout(FAREWELL, clear_up).await });
            runtime.shutdown_background();
            outcome.ok()
        };
        thread::scope(|scope| drop(thread::Builder::new().spawn_scoped(scope, apart)));
    }
}
