//! `lalian cluster`, and the `--cluster` flag of the commands that can use one.
//!
//! A build without the feature `cluster` has the same arguments, and says how to get the feature.
#![cfg_attr(not(feature = "cluster"), allow(dead_code))]

use std::net::SocketAddr;

use clap::{Args, Subcommand};

use super::Context;
use crate::Result;
use crate::cli::signals::Signals;

/// Start the scheduler or an executor of a cluster
#[derive(Debug, Args)]
#[command(after_help = "\
Examples:
  lalian cluster scheduler
  lalian cluster executor --scheduler localhost:50050 --threads 8 --memory 16GB
  lalian run --cluster localhost:50050

Whoever can reach these ports can read and write files as the executors' user.")]
pub struct Cluster {
    #[command(subcommand)]
    role: Role,
}

#[derive(Debug, Subcommand)]
enum Role {
    /// Hand the tasks of each query to the executors
    Scheduler {
        /// The address to listen on
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50050")]
        listen: SocketAddr,
        /// The name by which executors know this machine [default: the IP of --listen]
        #[arg(long, value_name = "NAME")]
        host: Option<String>,
    },
    /// Scan, compute and write for a scheduler, within --threads and --memory
    Executor {
        /// The scheduler to join
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:50050")]
        scheduler: String,
        /// The address to listen on, at PORT and the next; port 0 takes two free ones
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:0")]
        listen: SocketAddr,
    },
}

/// Where a command's queries run.
#[derive(Debug, Args)]
pub struct ClusterArgs {
    /// Run queries on the executors of this scheduler
    #[arg(long, value_name = "HOST:PORT")]
    cluster: Option<String>,
}

#[cfg(feature = "cluster")]
impl Cluster {
    pub async fn run(&self, context: &Context<'_>, signals: &mut Signals) -> Result<()> {
        use crate::session::cluster::{serve_executor, serve_scheduler};

        let log = context.log.clone();
        let notify = std::sync::Arc::new(move |message: &str| log.info(message));
        match &self.role {
            Role::Scheduler { listen, host } => {
                let serving = serve_scheduler(*listen, host.as_deref(), notify);
                match signals.or_stop(serving).await {
                    Err(crate::Error::Interrupted) => Ok(()),
                    ended => ended,
                }
            }
            // It heeds the signals itself, in order to take leave of the scheduler.
            Role::Executor { scheduler, listen } => {
                let (options, revive) = (context.options(), crate::pipeline::revive_layout);
                serve_executor(scheduler, *listen, &options, revive, notify).await
            }
        }
    }
}

#[cfg(feature = "cluster")]
impl ClusterArgs {
    /// Connects to the cluster, if one is named. It must come before the project is opened.
    pub async fn connect(&self, context: &Context<'_>) -> Result<()> {
        if let Some(address) = &self.cluster {
            let (log, level) = (context.log.clone(), crate::cli::log::Level::Warning);
            let facts = serde_json::json!({ "event": "cluster" });
            let warn = move |message: &str| log.event(level, message, facts.clone());
            let cluster = crate::Cluster::connect(address, warn).await?;
            context.cluster.get_or_init(|| cluster);
        }
        Ok(())
    }
}

#[cfg(not(feature = "cluster"))]
fn absent() -> Result<()> {
    Err(crate::Error::Usage(
        "this lalian was built without the feature `cluster`; in its source folder, run \
         `cargo install --path . --locked --features cluster`"
            .to_owned(),
    ))
}

#[cfg(not(feature = "cluster"))]
impl Cluster {
    pub async fn run(&self, _: &Context<'_>, _: &mut Signals) -> Result<()> {
        absent()
    }
}

#[cfg(not(feature = "cluster"))]
impl ClusterArgs {
    pub async fn connect(&self, _: &Context<'_>) -> Result<()> {
        self.cluster.as_ref().map_or(Ok(()), |_| absent())
    }
}
