//! The wire format of what DataFusion and Ballista cannot serialise by themselves.
//!
//! Each such operator, expression and function is a [`Parcel`]: a line of JSON with its [`Kind`] and
//! its facts, and then a DataFusion plan that projects its expressions from its schema.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, LazyLock};

use ballista_core::execution_plans::sort_shuffle::SortShuffleConfig;
use ballista_core::execution_plans::{ShuffleReaderExec, ShuffleWriter, SortShuffleWriterExec};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults, TaskContext};
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::logical_expr::{ScalarUDF, WindowUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr_common::physical_expr::proto_decode::PhysicalExprDecodeCtx;
use datafusion::physical_expr_common::physical_expr::proto_encode::PhysicalExprEncodeCtx;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use serde::{Deserialize, Serialize};

use super::roster::{self, Roster};
use super::step::{Scanning, StepExec, Storing};
use super::window::Forward;
use crate::error::Result;
use crate::functions;
use crate::optimizer::{NeighbourExec, PerDistinct};
use crate::types::Parcel;

type Plan = Arc<dyn ExecutionPlan>;

/// The first byte of an operator that is in Ballista's own format, which no JSON starts with.
const BALLISTA: u8 = 0;

static FUNCTIONS: LazyLock<Arc<TaskContext>> =
    LazyLock::new(|| decoding_state(SessionConfig::new()).task_ctx());

/// The state in which to decode a plan. Aggregates and window functions are all DataFusion's own,
/// and go by name.
pub(super) fn decoding_state(config: SessionConfig) -> SessionState {
    SessionStateBuilder::new()
        .with_config(config)
        .with_aggregate_functions(SessionStateDefaults::default_aggregate_functions())
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .build()
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
enum Kind {
    Scan,
    Write,
    Neighbours,
    Shuffle,
    PerDistinct,
    Function,
}

#[derive(Serialize, Deserialize)]
struct Shuffle {
    job: String,
    stage: usize,
    partitions: usize,
    batch_rows: usize,
    memory: usize,
}

/// The codec of clients, schedulers and executors alike.
#[derive(Default)]
pub(super) struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    /// What a scheduler answers to [`roster::QUESTION`].
    roster: Option<Box<dyn Fn() -> Roster + Send + Sync>>,
}

impl Codec {
    pub fn of_scheduler(roster: impl Fn() -> Roster + Send + Sync + 'static) -> Self {
        Self {
            roster: Some(Box::new(roster)),
            ..Self::default()
        }
    }

    pub fn encode(&self, plan: Plan) -> Result<Vec<u8>> {
        Ok(physical_plan_to_bytes_with_extension_codec(plan, self)?.into())
    }

    pub fn decode(&self, bytes: &[u8]) -> Result<Plan> {
        let plan = physical_plan_from_bytes_with_extension_codec(bytes, &FUNCTIONS, self);
        Ok(plan?)
    }

    fn write(&self, kind: Kind, parcel: Parcel, out: &mut Vec<u8>) -> DataFusionResult<()> {
        serde_json::to_writer(&mut *out, &(kind, parcel.facts)).map_err(Parcel::damaged)?;
        out.push(b'\n');
        let items = parcel.exprs.into_iter().enumerate();
        let items = items.map(|(at, expr)| ProjectionExpr::new(expr, at.to_string()));
        let carrier = ProjectionExec::try_new(items, Arc::new(EmptyExec::new(parcel.schema)))?;
        out.extend(self.encode(Arc::new(carrier))?);
        Ok(())
    }

    fn read(&self, bytes: &[u8]) -> Result<(Kind, Parcel)> {
        let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
        let line = parts.next().unwrap_or_default();
        let (kind, facts) = serde_json::from_slice(line).map_err(Parcel::damaged)?;
        let carrier = self.decode(parts.next().unwrap_or_default())?;
        let carrier = carrier.downcast_ref::<ProjectionExec>();
        let carrier = carrier.ok_or_else(|| Parcel::damaged("it has no expressions"))?;
        let exprs = carrier.expr().iter().map(|item| Arc::clone(&item.expr));
        let parcel = Parcel {
            facts,
            schema: carrier.input().schema(),
            exprs: exprs.collect(),
        };
        Ok((kind, parcel))
    }
}

/// `node`, if we serialise it. Ballista's format for a shuffle cannot hold our functions in its keys.
fn pack(node: &dyn ExecutionPlan) -> Result<Option<(Kind, Parcel)>> {
    let packed = if let Some(scanning) = StepExec::step_of::<Scanning>(node) {
        (Kind::Scan, scanning.scan.clone())
    } else if let Some(storing) = StepExec::step_of::<Storing>(node) {
        (Kind::Write, Parcel::of(storing)?)
    } else if let Some(neighbours) = node.downcast_ref::<NeighbourExec>() {
        (Kind::Neighbours, neighbours.pack()?)
    } else if let Some(writer) = node.downcast_ref::<SortShuffleWriterExec>()
        && let Some(Partitioning::Hash(keys, partitions)) =
            ShuffleWriter::shuffle_output_partitioning(writer)
    {
        let facts = Shuffle {
            job: writer.job_id().to_string(),
            stage: writer.stage_id(),
            partitions: *partitions,
            batch_rows: writer.config().batch_size,
            memory: writer.config().memory_limit_per_task_bytes,
        };
        let schema = writer.children()[0].schema();
        (Kind::Shuffle, Parcel::new(&facts, schema, keys.clone())?)
    } else {
        return Ok(None);
    };
    Ok(Some(packed))
}

fn unpack(kind: Kind, parcel: Parcel, inputs: &[Plan]) -> Result<Plan> {
    Ok(match (kind, inputs.first().cloned()) {
        (Kind::Scan, Some(input)) => StepExec::over(input, Arc::new(Scanning::new(parcel)?)),
        (Kind::Write, Some(input)) => StepExec::over(input, Arc::new(parcel.facts::<Storing>()?)),
        (Kind::Neighbours, Some(input)) => Arc::new(NeighbourExec::unpack(&parcel, input)?),
        (Kind::Shuffle, Some(input)) => {
            let facts: Shuffle = parcel.facts()?;
            let config = SortShuffleConfig::new(true, facts.batch_rows);
            Arc::new(SortShuffleWriterExec::try_new(
                facts.job.into(),
                facts.stage,
                input,
                String::new(),
                Partitioning::Hash(parcel.exprs, facts.partitions),
                config.with_memory_limit_per_task_bytes(facts.memory),
            )?)
        }
        _ => return Err(Parcel::damaged(format!("{kind:?} is out of place"))),
    })
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        mut node: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<()> {
        if let Some((kind, parcel)) = pack(node.as_ref())? {
            return self.write(kind, parcel, out);
        }
        // A task has no use for the keys by which its input was shuffled.
        if let Some(reader) = node.downcast_ref::<ShuffleReaderExec>()
            && let Partitioning::Hash(_, count) = node.output_partitioning()
        {
            let (places, unkeyed) = (&reader.partition, Partitioning::UnknownPartitioning(*count));
            let reader =
                ShuffleReaderExec::try_new(reader.stage_id, places.clone(), node.schema(), unkeyed);
            node = Arc::new(reader?);
        }
        out.push(BALLISTA);
        self.ballista.try_encode(node, out, converter)
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> DataFusionResult<Plan> {
        match (bytes, &self.roster) {
            ([BALLISTA, bytes @ ..], _) => {
                self.ballista.try_decode(bytes, inputs, context, converter)
            }
            (roster::QUESTION, Some(roster)) => Err(roster().answer().into()),
            _ => {
                let (kind, parcel) = self.read(bytes)?;
                Ok(unpack(kind, parcel, inputs)?)
            }
        }
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> DataFusionResult<()> {
        self.write(Kind::Function, functions::pack(function)?, out)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> DataFusionResult<Arc<ScalarUDF>> {
        Ok(functions::unpack(name, &self.read(bytes)?.1)?)
    }

    fn try_encode_udwf(&self, function: &WindowUDF, out: &mut Vec<u8>) -> DataFusionResult<()> {
        let inner: &dyn Any = function.inner().as_ref();
        let forward = inner.downcast_ref::<Forward>();
        let forward = forward.ok_or_else(|| Parcel::damaged(function.name()))?;
        out.push(forward.skips_nulls.into());
        Ok(())
    }

    fn try_decode_udwf(&self, name: &str, bytes: &[u8]) -> DataFusionResult<Arc<WindowUDF>> {
        Ok(Forward::of(FUNCTIONS.udwf(name)?, bytes == [1]))
    }

    fn try_encode_expr(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        out: &mut Vec<u8>,
        _: &PhysicalExprEncodeCtx<'_>,
    ) -> DataFusionResult<()> {
        let ours = expr.downcast_ref::<PerDistinct>();
        let ours = ours.ok_or_else(|| Parcel::damaged(expr))?;
        self.write(Kind::PerDistinct, ours.pack()?, out)
    }

    fn try_decode_expr(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn PhysicalExpr>],
        _: &PhysicalExprDecodeCtx<'_>,
    ) -> DataFusionResult<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(PerDistinct::unpack(&self.read(bytes)?.1, inputs)?))
    }
}

impl fmt::Debug for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Codec")
    }
}
