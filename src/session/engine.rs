//! DataFusion, set up for the threads and the memory that we may use.
//!
//! No function is registered with it: a plan holds the functions that it calls, so no name can
//! reach one of DataFusion's that means something else in Hive.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::prelude::SessionConfig;

use super::Options;
use super::cancellable::CancellableJoins;
#[cfg(feature = "cluster")]
use super::cluster::Cluster;
use crate::error::{Error, Result};
use crate::hiveql::Variables;
use crate::optimizer;
use crate::warehouse::Stores;

/// The rows in a batch, unless `lalian.batch.rows` is set.
const BATCH_ROWS: usize = 16_384;

/// The threads and the memory that all sessions of a project share.
#[derive(Debug, Clone)]
pub struct Engine {
    runtime: Arc<RuntimeEnv>,
    threads: usize,
    memory: usize,
    #[cfg(feature = "cluster")]
    cluster: Option<Cluster>,
}

/// How a plan's joins and windows bring the rows of a key together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Grouping {
    /// By hashing, which is faster, but needs a join's smaller side and a window's largest key in memory.
    Hashed,
    /// By sorting, which can spill whatever the rows are.
    Sorted,
}

impl Engine {
    /// An engine within the limits of `options`.
    pub fn new(options: &Options) -> Result<Self> {
        let threads = options.threads.or(std::thread::available_parallelism()
            .ok()
            .map(NonZeroUsize::get));
        let memory = options.memory.or_else(allowed_memory).unwrap_or(4 << 30);
        // The rest is for what no operator counts: batches in flight, and files being encoded.
        let memory = usize::try_from(memory / 4 * 3).unwrap_or(usize::MAX);
        let runtime = RuntimeEnvBuilder::new()
            .with_object_store_registry(Arc::new(Stores))
            .with_memory_pool(Arc::new(FairSpillPool::new(memory)))
            .with_disk_manager_builder(
                DiskManagerBuilder::default().with_max_temp_directory_size(u64::MAX),
            )
            .build_arc()?;
        Ok(Self {
            runtime,
            threads: threads.unwrap_or(1).max(1),
            memory,
            #[cfg(feature = "cluster")]
            cluster: options.cluster.clone(),
        })
    }

    /// How many threads a query may keep busy.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many bytes a query's operators may hold.
    pub fn memory(&self) -> usize {
        self.memory.max(1)
    }

    /// The state in which one plan is optimised and run.
    pub(super) fn state(&self, variables: &Variables, grouping: Grouping) -> Result<SessionState> {
        Ok(self.state_with(variables, self.config(variables, grouping)?, false))
    }

    /// DataFusion's settings for one plan.
    fn config(&self, variables: &Variables, grouping: Grouping) -> Result<SessionConfig> {
        let batch_rows = match variables.setting("lalian.batch.rows") {
            Some(rows) => rows.parse().map(NonZeroUsize::get).map_err(|_| {
                Error::Usage(format!(
                    "lalian.batch.rows must be a positive number, not `{rows}`"
                ))
            })?,
            None => BATCH_ROWS,
        };
        let mut config = SessionConfig::new()
            .with_target_partitions(self.threads)
            .with_batch_size(batch_rows)
            .with_create_default_catalog_and_schema(false)
            // Scans already divide their work, and a small result keeps its order this way.
            .with_round_robin_repartition(false)
            .with_sort_spill_reservation_bytes((self.memory / 16 / self.threads).min(32 << 20));
        let options = config.options_mut();
        options.optimizer.prefer_hash_join = grouping == Grouping::Hashed;
        options.sql_parser.map_string_types_to_utf8view = false;
        Ok(config)
    }

    /// The state with these settings, for a plan whose streams run in this process or `apart`.
    pub(super) fn state_with(
        &self,
        variables: &Variables,
        config: SessionConfig,
        apart: bool,
    ) -> SessionState {
        let hashes = config.options().optimizer.prefer_hash_join;
        let builder = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(Arc::clone(&self.runtime))
            .with_physical_optimizer_rule(Arc::new(CancellableJoins));
        if optimizes(variables) && hashes {
            optimizer::install(builder, apart)
        } else {
            builder
        }
        .build()
    }
}

#[cfg(feature = "cluster")]
impl Engine {
    /// Where queries run, if not here.
    pub(super) fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()
    }

    /// The stores, the memory and the room to spill.
    pub(super) fn runtime(&self) -> Arc<RuntimeEnv> {
        Arc::clone(&self.runtime)
    }
}

/// Whether our own rewrites are on, as they are unless `lalian.optimize=false`.
pub(super) fn optimizes(variables: &Variables) -> bool {
    variables.flag("lalian.optimize").unwrap_or(true)
}

/// The machine's memory, or the container's limit if that is less.
fn allowed_memory() -> Option<u64> {
    let read = |path| fs::read_to_string(path).ok();
    let machine = read("/proc/meminfo")
        .and_then(|info| {
            info.strip_prefix("MemTotal:")?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        })
        .map(|kib| kib << 10);
    let container = [
        "/sys/fs/cgroup/memory.max",
        "/sys/fs/cgroup/memory/memory.limit_in_bytes",
    ]
    .into_iter()
    .filter_map(|path| read(path)?.trim().parse().ok());
    container.chain(machine).min()
}
