//! The operator, which holds only its window and the way to run it.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{Distribution, EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, CardinalityEffect, EmissionType};
use datafusion::physical_plan::statistics::{ChildStats, StatisticsArgs, StatisticsContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PlanProperties,
};
use datafusion::prelude::SessionConfig;

use super::{Call, Spec, buckets, sweep};

/// LAG, LEAD, ranks and running aggregates over one window.
#[derive(Debug)]
pub struct NeighbourExec {
    pub(super) spec: Arc<Spec>,
    input: Arc<dyn ExecutionPlan>,
    pub(super) way: Way,
    properties: Arc<PlanProperties>,
    /// The execution that the output streams share.
    dealt: Mutex<Option<buckets::Execution>>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Way {
    Sweep,
    Buckets {
        count: usize,
        streams: usize,
    },
    /// Buckets within each stream of an input that is shuffled by the key.
    Shuffled {
        count: usize,
    },
}

impl NeighbourExec {
    pub(super) fn plan(
        spec: Spec,
        input: &Arc<dyn ExecutionPlan>,
        config: &SessionConfig,
        apart: bool,
    ) -> Result<Self> {
        let statistics =
            StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new())?;
        let rows = statistics
            .num_rows
            .get_value()
            .copied()
            .unwrap_or(usize::MAX);
        let buckets = |rows: usize| (rows / config.batch_size() / 4).clamp(16, 256);
        if apart {
            let count = buckets(rows / config.target_partitions());
            let way = Way::Shuffled { count };
            return Ok(Self::new(Arc::new(spec), Arc::clone(input), way));
        }
        let is_small = rows <= config.batch_size();
        if !is_small && let Some(ordered) = sweep::in_sweep_order(&spec, input)? {
            return Ok(Self::new(Arc::new(spec), ordered, Way::Sweep));
        }
        let count = buckets(rows);
        let streams = if is_small {
            1
        } else {
            config.target_partitions()
        };
        Ok(Self::new(
            Arc::new(spec),
            Arc::clone(input),
            Way::Buckets { count, streams },
        ))
    }

    pub(super) fn new(spec: Arc<Spec>, input: Arc<dyn ExecutionPlan>, way: Way) -> Self {
        let (streams, emission) = match way {
            Way::Sweep => (1, EmissionType::Incremental),
            Way::Buckets { streams, .. } => (streams, EmissionType::Final),
            Way::Shuffled { .. } => (
                input.output_partitioning().partition_count(),
                EmissionType::Final,
            ),
        };
        let equivalences = EquivalenceProperties::new(Arc::clone(&spec.schema));
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(streams),
            emission,
            Boundedness::Bounded,
        );
        Self {
            spec,
            input,
            way,
            properties: Arc::new(properties),
            dealt: Mutex::default(),
        }
    }
}

impl DisplayAs for NeighbourExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schema = self.input.schema();
        let name = |column: &usize| schema.field(*column).name().clone();
        let list = |words: Vec<String>| words.join(", ");
        let calls = self.spec.calls.iter().map(|call| match call {
            Call::Shift(column, shift) => {
                format!("Shift({}, {}, {})", name(column), shift.rows, shift.default)
            }
            other => format!("{other:?}"),
        });
        write!(
            f,
            "NeighbourExec: way={}, key=[{}], order=[{}], calls=[{}]",
            if matches!(self.way, Way::Sweep) {
                "sweep"
            } else {
                "buckets"
            },
            list(self.spec.key.iter().map(name).collect()),
            list(
                self.spec
                    .order
                    .iter()
                    .map(|(column, options)| format!("{} {options}", name(column)))
                    .collect()
            ),
            list(calls.collect()),
        )
    }
}

impl ExecutionPlan for NeighbourExec {
    fn name(&self) -> &'static str {
        "NeighbourExec"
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

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        let schema = self.input.schema();
        let column = |at: &usize| Arc::new(Column::new(schema.field(*at).name(), *at)) as _;
        InputDistributionRequirements::new(vec![match self.way {
            Way::Shuffled { .. } => {
                Distribution::KeyPartitioned(self.spec.key.iter().map(column).collect())
            }
            _ => Distribution::UnspecifiedDistribution,
        }])
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            Arc::clone(&self.spec),
            children.swap_remove(0),
            self.way,
        )))
    }

    fn execute(
        &self,
        stream: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (spec, input) = (Arc::clone(&self.spec), Arc::clone(&self.input));
        let batches = match self.way {
            Way::Sweep => sweep::run(spec, input, context),
            Way::Buckets { count, .. } => {
                let mut dealt = self.dealt.lock().unwrap_or_else(PoisonError::into_inner);
                dealt
                    .get_or_insert_with(|| {
                        buckets::Execution::new(spec, input, None, count, context)
                    })
                    .stream()
            }
            Way::Shuffled { count } => {
                buckets::Execution::new(spec, input, Some(stream), count, context).stream()
            }
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::Equal
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let statistics = Statistics::new_unknown(&self.spec.schema)
            .with_num_rows(inputs[0].num_rows.to_inexact());
        Ok(Arc::new(statistics.with_total_byte_size(
            inputs[0].total_byte_size.to_inexact(),
        )))
    }
}
