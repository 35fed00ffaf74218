//! Storing a query's rows: INSERT, and CREATE TABLE AS SELECT.
//!
//! A [`Write`] is a query fitted to its table. A [`Writer`] stages its files, and only then are they
//! entered in the transaction, so a statement may overwrite a table that it reads.

use std::sync::Arc;

use datafusion::common::{Column as PlanColumn, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_plan::ExecutionPlan;

use super::{Session, ddl};
use crate::error::{Error, Place, Result};
use crate::functions;
use crate::hiveql::{Insert, Statement};
use crate::types::{Column, PartitionSpec};
use crate::warehouse::scan::ScanExec;
use crate::warehouse::write::{Layout, write_rows};
use crate::warehouse::{Partition, Table, Transaction};

/// A query whose rows are to be stored.
#[derive(Debug, Clone)]
pub struct Write {
    /// The transaction that it reads and writes.
    pub transaction: Arc<Transaction>,
    /// Where the rows go.
    pub table: Arc<Table>,
    /// The partition columns to which the statement gives a value.
    pub fixed: PartitionSpec,
    /// Whether the rows replace those of the partitions that they go to.
    pub overwrite: bool,
    /// The table's data columns and then its other partition columns, by name and in their types.
    pub plan: LogicalPlan,
}

/// A way to come by the files of a [`Write`].
pub trait Writer: Sync {
    /// The partitions that `write` changes, each with the files that hold its new rows.
    fn stage(
        &self,
        session: &Session,
        write: &Write,
    ) -> impl Future<Output = Result<Vec<Partition>>> + Send;

    /// The table whose format CREATE TABLE AS SELECT takes, if it has the same columns and names no format.
    fn model(&self) -> Option<&Table> {
        None
    }
}

/// Runs the query and writes its rows.
pub struct Plain;

/// Plans the query, and neither reads nor writes a row.
pub struct PlanOnly;

impl Writer for Plain {
    async fn stage(&self, session: &Session, write: &Write) -> Result<Vec<Partition>> {
        write.run(session, None).await
    }
}

impl Writer for PlanOnly {
    async fn stage(&self, session: &Session, write: &Write) -> Result<Vec<Partition>> {
        session.state()?.optimize(&write.plan)?;
        Ok(Vec::new())
    }
}

impl Write {
    /// Whether all the rows go to one partition that the statement names.
    pub fn is_static(&self) -> bool {
        self.fixed.pairs().len() == self.table.partition_columns.len()
    }

    /// The columns of [`Self::plan`].
    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.table
            .columns
            .iter()
            .chain(&self.table.partition_columns[self.fixed.pairs().len()..])
    }

    /// Runs the query, and stages its rows in files arranged by `layout`.
    pub async fn run(
        &self,
        session: &Session,
        layout: Option<Arc<dyn Layout>>,
    ) -> Result<Vec<Partition>> {
        let (strict, layout) = (session.variables.strict(), &layout);
        session
            .within_memory(|state| async move {
                let plan = state.create_physical_plan(&self.plan).await?;
                if let Some(copy) = self.copied(plan.as_ref()).filter(|_| session.optimizes()) {
                    return Ok(vec![copy]);
                }
                let Self {
                    transaction,
                    table,
                    fixed,
                    ..
                } = self;
                #[cfg(feature = "cluster")]
                if let Some(partitions) = (session.errand(transaction, &self.plan, &plan, &state))
                    .write(self, layout.as_deref())
                    .await?
                {
                    return Ok(partitions);
                }
                write_rows(
                    transaction,
                    table,
                    fixed,
                    plan,
                    state.task_ctx(),
                    layout.clone(),
                    strict,
                )
                .await
            })
            .await
    }

    /// Whether [`Self::run`] would link files and run no query.
    pub async fn is_copy(&self, session: &Session) -> Result<bool> {
        let plan = session.state()?.create_physical_plan(&self.plan).await?;
        Ok(session.optimizes() && self.copied(plan.as_ref()).is_some())
    }

    /// The very files that `plan` reads, if it only copies a table of ours that is stored alike.
    fn copied(&self, plan: &dyn ExecutionPlan) -> Option<Partition> {
        let scan = plan
            .downcast_ref::<ScanExec>()
            .filter(|scan| scan.reads_every_row())?;
        let [source] = scan.partitions() else {
            return None;
        };
        let is_copy = self.is_static()
            && self.table.stores_like(scan.table())
            && scan.schema().fields() == scan.table().data_schema().fields()
            // Others may rewrite their own files in place, which would reach through a link.
            && source.files.iter().all(|file| file.rows.is_some());
        is_copy.then(|| Partition {
            spec: self.fixed.clone(),
            files: source.files.clone(),
        })
    }

    pub(super) fn apply(&self, partitions: Vec<Partition>) -> Result<()> {
        partitions
            .into_iter()
            .try_for_each(|Partition { spec, files }| match self.overwrite {
                true => self.transaction.replace(&self.table, &spec, files),
                false => self.transaction.append(&self.table, &spec, files),
            })
    }
}

impl Session {
    /// What `statement` stores; `None` if it is not of a kind that stores a query's rows.
    pub(super) fn writes(
        &self,
        transaction: &Arc<Transaction>,
        statement: &Statement,
        model: Option<&Table>,
    ) -> Result<Option<Vec<Write>>> {
        let writes = match statement {
            Statement::Insert(inserts) => {
                let writes = inserts
                    .iter()
                    .map(|insert| self.insert(transaction, insert));
                writes
                    .filter_map(Result::transpose)
                    .collect::<Result<_>>()?
            }
            Statement::CreateTable(create) => {
                let Some(query) = &create.query else {
                    return Ok(None);
                };
                let planned = self.plan(transaction, query)?;
                let table = self.with_catalog(transaction, |context| {
                    ddl::create_table_as(create, &planned, context)
                })?;
                let Some(mut table) = table else {
                    return Ok(Some(Vec::new()));
                };
                if let Some(model) = model.filter(|_| {
                    create.storage.place.is_none()
                        && create.location.is_none()
                        && create.properties.is_empty()
                }) {
                    let (storage, properties) = (model.storage.clone(), model.properties.clone());
                    let alike = Table {
                        storage,
                        properties,
                        ..Table::clone(&table)
                    }
                    .with_format()?;
                    if alike.columns == table.columns && alike.stores_like(model) {
                        transaction.drop_table(&table)?;
                        table = transaction.create_table(alike)?;
                    }
                }
                let (transaction, fixed) = (Arc::clone(transaction), PartitionSpec::default());
                let write = Write {
                    transaction,
                    table,
                    fixed,
                    overwrite: true,
                    plan: planned.plan,
                };
                let every: Vec<_> = write.columns().map(|column| column.name.clone()).collect();
                vec![self.fit(write, &every, query.place())?]
            }
            _ => return Ok(None),
        };
        Ok(Some(writes))
    }

    /// `None` where IF NOT EXISTS finds the partition.
    fn insert(&self, transaction: &Arc<Transaction>, insert: &Insert) -> Result<Option<Write>> {
        let at_table = |error: Error| error.at(insert.table.place.clone());
        let table = transaction
            .require_table(&insert.table.resolve(&self.database))
            .map_err(at_table)?;
        let fixed = fixed_partition(&table, insert).map_err(at_table)?;
        let plan = self.plan(transaction, &insert.query)?.plan;
        let write = Write {
            transaction: Arc::clone(transaction),
            table,
            fixed,
            overwrite: insert.overwrite,
            plan,
        };
        write
            .transaction
            .check_writable(&write.table)
            .map_err(at_table)?;

        let mut given: Vec<_> = write.columns().map(|column| column.name.clone()).collect();
        if !insert.columns.is_empty() {
            if let Some(name) = insert
                .columns
                .iter()
                .find(|name| !given.contains(&name.text))
            {
                let error = Error::invalid(format!(
                    "{} has no column `{name}` to insert into",
                    write.table.name
                ));
                return Err(error.suggest(&name.text, &given).at(name.place.clone()));
            }
            let dynamic = given.split_off(write.table.columns.len());
            given = insert
                .columns
                .iter()
                .map(|name| name.text.clone())
                .collect();
            if let Some(name) = dynamic.iter().find(|name| !given.contains(name)) {
                return Err(at_table(Error::invalid(format!(
                    "the list of columns lacks the partition column `{name}`"
                ))));
            }
        }
        let write = self.fit(write, &given, insert.query.place())?;
        if insert.if_not_exists && !write.is_static() {
            return Err(at_table(Error::invalid(
                "IF NOT EXISTS needs a value for every partition column",
            )));
        }
        let is_there =
            insert.if_not_exists && transaction.has_partition(&write.table, &write.fixed)?;
        Ok((!is_there).then_some(write))
    }

    /// Takes the query's columns, by position, for those that are `given`. The others get NULL.
    fn fit(&self, write: Write, given: &[String], place: Place) -> Result<Write> {
        (write.table.format.check_encodable(&write.table))
            .map_err(|error| error.at(place.clone()))?;
        let schema = write.plan.schema();
        let selected = schema.fields().len();
        if selected != given.len() {
            let message = format!(
                "the query has {selected} columns, but {} takes {}",
                write.table.name,
                given.len()
            );
            return Err(Error::invalid(message)
                .help(format!("they are, in order: {}", given.join(", ")))
                .at(place));
        }
        let options = self.plan_options()?;
        let fitted = write.columns().map(|column| {
            let value = match given.iter().position(|name| *name == column.name) {
                Some(position) => Expr::Column(PlanColumn::from(schema.qualified_field(position))),
                None => lit(ScalarValue::try_from(column.ty.to_arrow())?),
            };
            let value =
                functions::assign(value, schema, &column.ty, options.zone).map_err(|error| {
                    error.help(format!(
                        "this is for the column `{}` of {}",
                        column.name, write.table.name
                    ))
                });
            Ok(value
                .map_err(|error| error.at(place.clone()))?
                .alias(&column.name))
        });
        let fitted = fitted.collect::<Result<Vec<_>>>()?;
        Ok(Write {
            plan: LogicalPlanBuilder::from(write.plan)
                .project(fitted)?
                .build()?,
            ..write
        })
    }
}

/// The leading partition columns to which `insert` gives values. The rest come from its query.
fn fixed_partition(table: &Table, insert: &Insert) -> Result<PartitionSpec> {
    let names = || table.partition_columns.iter().map(|column| &column.name);
    if let Some((name, _)) = insert
        .partition
        .iter()
        .find(|(name, _)| names().all(|known| *known != name.text))
    {
        let error = Error::invalid(format!("{} has no partition column `{name}`", table.name));
        return Err(error.suggest(&name.text, names()).at(name.place.clone()));
    }
    let (mut fixed, mut dynamic) = (PartitionSpec::default(), None);
    for column in &table.partition_columns {
        match (
            insert
                .partition
                .iter()
                .find(|(name, _)| name.text == column.name),
            dynamic,
        ) {
            (None, _) => {
                let all = names().cloned().collect::<Vec<_>>().join(", ");
                let message = format!(
                    "{} is partitioned, and the statement leaves out `{}`",
                    table.name, column.name
                );
                return Err(Error::invalid(message)
                    .help(format!("write PARTITION ({all}), with or without values")));
            }
            (Some((_, None)), _) => dynamic = Some(&column.name),
            (Some((name, Some(_))), Some(parent)) => {
                let message = format!(
                    "`{name}` has a value, so the partition column `{parent}` before it needs one too"
                );
                return Err(Error::invalid(message).at(name.place.clone()));
            }
            (Some((name, Some(value))), None) => {
                let value = ddl::partition_value(column, value)
                    .map_err(|error| error.at(name.place.clone()))?;
                fixed.push(&column.name, value);
            }
        }
    }
    Ok(fixed)
}
