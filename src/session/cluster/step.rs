//! What an executor does to each stream on its own: reading files, and writing them.
//!
//! Lists of files travel as rows of JSON, to a scan and from a write.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::arrow::array::{AsArray, LargeStringArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::types::{Parcel, PartitionSpec};
use crate::warehouse::scan::{ScanExec, Share};
use crate::warehouse::write::{Revive, joined, write_streams};
use crate::warehouse::{DataFile, Stage, StageAddress, Table};

/// Rows, as an operator gives them.
pub(super) type Batches = BoxStream<'static, DataFusionResult<RecordBatch>>;

/// Makes one stream of another.
pub(super) trait Step: fmt::Debug + Any + Send + Sync {
    /// The schema of what it makes.
    fn schema(&self) -> SchemaRef;

    /// What it makes of `input`.
    fn run(self: Arc<Self>, input: SendableRecordBatchStream, context: Arc<TaskContext>)
    -> Batches;
}

/// Applies a [`Step`] to each stream of its input.
#[derive(Debug)]
pub(super) struct StepExec {
    step: Arc<dyn Step>,
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
}

impl StepExec {
    pub fn over(input: Arc<dyn ExecutionPlan>, step: Arc<dyn Step>) -> Arc<dyn ExecutionPlan> {
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(step.schema()),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Arc::new(Self {
            step,
            input,
            properties,
        })
    }

    /// The step of `node`, if it has one of that kind.
    pub fn step_of<T: Step>(node: &dyn ExecutionPlan) -> Option<&T> {
        let step: &dyn Any = &*node.downcast_ref::<Self>()?.step;
        step.downcast_ref()
    }
}

impl DisplayAs for StepExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for StepExec {
    fn name(&self) -> &'static str {
        "StepExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DataFusionResult<Arc<dyn ExecutionPlan>> {
        Ok(Self::over(children.swap_remove(0), Arc::clone(&self.step)))
    }

    fn execute(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        let input = self.input.execute(stream, Arc::clone(&context))?;
        let batches = Arc::clone(&self.step).run(input, context);
        let schema = self.step.schema();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, batches)))
    }
}

/// The schema of rows that are JSON.
pub(super) fn json_schema() -> SchemaRef {
    let json = Field::new("json", DataType::LargeUtf8, false);
    Arc::new(Schema::new(vec![json]))
}

pub(super) fn to_row(value: &impl Serialize) -> Result<RecordBatch> {
    let json = serde_json::to_string(value).map_err(Parcel::damaged)?;
    let column = Arc::new(LargeStringArray::from(vec![json]));
    Ok(RecordBatch::try_new(json_schema(), vec![column])?)
}

pub(super) fn from_rows<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let column = (batch.columns().first()).and_then(|column| column.as_string_opt::<i64>());
    let rows = column.ok_or_else(|| Parcel::damaged("a list of files is not text"))?;
    let read = |json| serde_json::from_str(json).map_err(Parcel::damaged);
    rows.iter().flatten().map(read).collect()
}

/// Reads the [`Share`]s that its input lists.
#[derive(Debug)]
pub(super) struct Scanning {
    pub scan: Parcel,
    schema: SchemaRef,
}

impl Scanning {
    pub fn new(scan: Parcel) -> Result<Self> {
        let schema = ScanExec::unpack(&scan, Share::default())?.schema();
        Ok(Self { scan, schema })
    }
}

impl Step for Scanning {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn run(
        self: Arc<Self>,
        input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Batches {
        let shares = input.map(|batch| -> DataFusionResult<_> {
            let shares = from_rows::<Share>(&batch?)?.into_iter();
            Ok(stream::iter(shares.map(DataFusionResult::<Share>::Ok)))
        });
        let scans = shares.try_flatten().map(move |share| {
            let share = share?;
            share.files().try_for_each(check_mounted)?;
            ScanExec::unpack(&self.scan, share)?.execute(0, Arc::clone(&context))
        });
        scans.try_flatten().boxed()
    }
}

/// A path on a disk may lead to nothing here, or to another file than the client listed.
fn check_mounted(file: &DataFile) -> Result<()> {
    if file.store != ObjectStoreUrl::local_filesystem() {
        return Ok(());
    }
    let second =
        |time: SystemTime| Some(time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs());
    let path = file.place();
    let found = std::fs::metadata(&path).and_then(|found| Ok((found.len(), found.modified()?)));
    let fault = match found {
        Ok((size, time)) if (size, second(time)) == (file.size, second(file.modified)) => {
            return Ok(());
        }
        Ok(_) => "it is not the file that the client listed".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(unmounted(format!(
        "cannot read {}: {fault}",
        path.display()
    )))
}

fn unmounted(fault: impl fmt::Display) -> Error {
    Error::Data(format!(
        "an executor {fault}. Executors must see the client's files at the same paths: use a \
         shared mount, HDFS or S3."
    ))
}

/// Writes its input to files in the client's stage, and gives one row: the partitions with their files.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Storing {
    pub stage: StageAddress,
    pub table: Arc<Table>,
    pub fixed: PartitionSpec,
    /// What the executor's [`Revive`] makes a layout of.
    pub layout: Option<Value>,
    pub strict: bool,
}

impl Storing {
    async fn store(
        self: Arc<Self>,
        rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<RecordBatch> {
        let revive = context.session_config().get_extension::<Revive>();
        let layout = self.layout.as_ref().map(|layout| match &revive {
            Some(revive) => revive(layout),
            None => Err(Parcel::damaged("this executor knows no layout")),
        });
        let (layout, this) = (layout.transpose()?, Arc::clone(&self));
        let attach = move || Stage::attach(&this.stage).map_err(unmounted);
        let stage = joined(SpawnedTask::spawn_blocking(attach)).await?;
        let Self { table, fixed, .. } = &*self;
        let (to, rows) = (stage.clone(), vec![rows]);
        let written = write_streams(to, table, fixed, rows, &context, layout, self.strict).await?;
        joined(SpawnedTask::spawn_blocking(move || stage.settle())).await?;
        to_row(&written)
    }
}

impl Step for Storing {
    fn schema(&self) -> SchemaRef {
        json_schema()
    }

    fn run(
        self: Arc<Self>,
        input: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Batches {
        stream::once(self.store(input, context)).err_into().boxed()
    }
}
