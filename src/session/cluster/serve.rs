//! The scheduler and the executor: Ballista's own, with our codec and our limits.
//!
//! Neither reads a project or keeps anything that a restart would miss.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::executor_status::Status;
use ballista_core::utils::default_config_producer;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};

use super::Notify;
use super::codec::{Codec, decoding_state};
use super::job::{MESSAGE_BYTES, Scheduler, host_and_port};
use super::roster::{Roster, VERSION, executor_id};
use super::task::Tasks;
use crate::STACK_SIZE;
use crate::error::{Error, Result};
use crate::session::{Engine, Options};
use crate::warehouse::write::Revive;

/// An executor that sends no heartbeat for so long is lost.
pub(super) const SILENCE: Duration = Duration::from_secs(10);
/// How long an executor waits for its scheduler to start.
const START_UP: Duration = Duration::from_secs(10);
/// The seconds after which the shuffle files of a client that never came back are removed.
const ABANDONED: u64 = 24 * 3600;

fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let bound = TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        Ok((listener.local_addr()?, listener))
    });
    let (address, listener) = bound.map_err(cannot(format!("listen on {address}")))?;
    Ok((listener, address))
}

fn cannot(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Error {
    |source| Error::Io {
        action: action.into(),
        source: Arc::new(source),
    }
}

/// An address as it stands before a port.
fn host(ip: IpAddr) -> String {
    match ip {
        IpAddr::V4(ip) => ip.to_string(),
        IpAddr::V6(ip) => format!("[{ip}]"),
    }
}

/// Runs a scheduler until the future is dropped. Executors call it back at `public`, a host name,
/// or else at the address on which it listens.
pub async fn serve_scheduler(
    listen: SocketAddr,
    public: Option<&str>,
    notify: Notify,
) -> Result<()> {
    if public.is_none() && listen.ip().is_unspecified() {
        return Err(Error::Usage(format!(
            "executors cannot call {listen}; add --host with the name by which they know this machine"
        )));
    }
    let (listener, address) = bind(listen)?;
    let listener = tokio::net::TcpListener::from_std(listener).map_err(cannot("listen"))?;
    let mut config = SchedulerConfig {
        external_host: public.map_or_else(|| host(address.ip()), str::to_owned),
        bind_port: address.port(),
        scheduling_policy: TaskSchedulingPolicy::PushStaged,
        task_distribution: TaskDistributionPolicy::RoundRobin,
        executor_timeout_seconds: SILENCE.as_secs(),
        expire_dead_executor_interval_seconds: 1,
        finished_job_data_clean_up_interval_seconds: ABANDONED,
        finished_job_state_clean_up_interval_seconds: 120,
        grpc_server_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_server_max_encoding_message_size: MESSAGE_BYTES as u32,
        grpc_client_max_message_size: MESSAGE_BYTES as u32,
        override_session_builder: Some(Arc::new(|config| Ok(decoding_state(config)))),
        ..SchedulerConfig::default()
    };
    let serve = async {
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let members = cluster.cluster_state();
        config.override_physical_codec = Some(Arc::new(Codec::of_scheduler(move || {
            let live = members.executor_heartbeats().into_values().filter(|beat| {
                let status = beat.status.as_ref().and_then(|it| it.status.as_ref());
                matches!(status, Some(Status::Active(_)))
            });
            Roster {
                version: VERSION.to_owned(),
                executors: live.map(|beat| beat.executor_id).collect(),
            }
        })));
        let scheduler =
            create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config));
        let scheduler = scheduler.await?;
        notify(&format!("the scheduler is listening on {address}"));
        start_grpc_service_with_listener(listener, scheduler).await
    };
    (serve.await).map_err(|error| Error::Data(format!("the scheduler has stopped: {error}")))
}

/// Runs an executor for the scheduler at `address`, within the limits of `options`, until SIGINT or
/// SIGTERM. It listens on the port of `listen` and the next, or on two free ones if that is 0.
pub async fn serve_executor(
    address: &str,
    listen: SocketAddr,
    options: &Options,
    revive: Revive,
    notify: Notify,
) -> Result<()> {
    let (scheduler_host, scheduler_port) = host_and_port(address)?;
    let started = Instant::now();
    let scheduler = loop {
        match Scheduler::connect(address).await {
            Err(_) if started.elapsed() < START_UP => tokio::time::sleep(START_UP / 50).await,
            connected => break connected?,
        }
    };
    scheduler.roster().await?;

    // Ballista binds its ports by number, so they are only tried here.
    let (rows, calls) = {
        let (_held, rows) = bind(listen)?;
        let next = listen.port().checked_add(1).filter(|next| *next > 1);
        let (_, calls) = bind(SocketAddr::new(listen.ip(), next.unwrap_or(0)))?;
        (rows, calls)
    };
    let engine = Engine::new(options)?;
    let (threads, runtime) = (engine.threads(), engine.runtime());
    let work_dir = tempfile::Builder::new().prefix("lalian-shuffle-").tempdir();
    let work_dir = work_dir.map_err(cannot("make a folder for shuffle files"))?;
    let workers = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
        .map_err(cannot("start"))?;
    let (id, revive) = (executor_id(threads), Arc::new(revive));
    let config = ExecutorProcessConfig {
        executor_id: id.clone(),
        bind_host: host(listen.ip()),
        // Otherwise the scheduler takes the address from which the executor calls it.
        external_host: (!listen.ip().is_unspecified()).then(|| host(listen.ip())),
        port: rows.port(),
        grpc_port: calls.port(),
        scheduler_host: scheduler_host.to_owned(),
        scheduler_port,
        vcores: threads,
        task_scheduling_policy: TaskSchedulingPolicy::PushStaged,
        work_dir: Some(work_dir.path().display().to_string()),
        job_data_ttl_seconds: ABANDONED,
        job_data_clean_up_interval_seconds: 3600,
        grpc_max_decoding_message_size: MESSAGE_BYTES as u32,
        grpc_max_encoding_message_size: MESSAGE_BYTES as u32,
        executor_heartbeat_interval_seconds: 1,
        memory_pool_size: Some(engine.memory() as u64),
        override_runtime_producer: Some(Arc::new(move |_| Ok(Arc::clone(&runtime)))),
        override_config_producer: Some(Arc::new(move || {
            default_config_producer().with_extension(Arc::clone(&revive))
        })),
        override_physical_codec: Some(Arc::new(Codec::default())),
        override_execution_engine: Some(Arc::new(Tasks {
            workers: workers.handle().clone(),
            notify: Arc::clone(&notify),
        })),
        ..ExecutorProcessConfig::default()
    };
    let announce = async {
        while !(scheduler.roster().await).is_ok_and(|roster| roster.executors.contains(&id)) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        notify(&format!(
            "the executor has joined {address}, and is listening on {rows} and {calls}"
        ));
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = start_executor_process(Arc::new(config)) => ended,
        never = announce => never,
    };
    workers.shutdown_background();
    ended.map_err(|error| Error::Data(format!("the executor has stopped: {error}")))
}
