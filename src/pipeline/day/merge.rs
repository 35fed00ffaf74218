//! Runs a statement on only the rows that its [`Proof`] says can change.
//!
//! The analyst's query still makes every new and changed row: it just sees less of the history.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident, lit};
use futures::{StreamExt, TryStreamExt, stream};

use super::files::Files;
use super::note::{Note, Shelf};
use super::proof::{Proof, history_scan};
use super::symbolic::columns;
use super::tidy;
use super::touch::{KeySet, OldFile, Output, SEED, Touched, select};
use crate::error::Result;
use crate::optimizer::hash_keys;
use crate::pipeline::audit::{Change, Rest, Versions};
use crate::pipeline::zipper::{INVALID, Zipper, column};
use crate::session::{Session, Write};
use crate::types::PartitionSpec;
use crate::warehouse::write::joined;
use crate::warehouse::{DataFile, Format, Partition};

/// About how many copies of a touched row are in memory at once.
const COPIES: u64 = 8;

/// The result of a statement.
pub(super) struct Merged {
    pub partitions: Vec<Partition>,
    pub delta: Option<Delta>,
}

/// That the files `written` differ from those `read` by `change` and nothing else.
pub(super) struct Delta {
    pub read: Vec<Partition>,
    pub written: Vec<Partition>,
    pub change: Change,
}

/// Gives `None` if the day's rows are not as the proof needs them, so that the plain plan has to run.
pub(super) async fn merge(
    session: &Session,
    shelf: &Shelf,
    write: &Write,
    proof: &Proof,
) -> Result<Option<Merged>> {
    let mut merge = Merge {
        session,
        shelf: shelf.with_rule(proof.rule),
        write,
        proof,
        result: BTreeMap::new(),
    };
    let mut open = Vec::new();
    for Partition { spec, files } in &proof.base {
        for file in files {
            match Note::of(file, shelf).filter(|note| note.open > 0) {
                Some(note) => open.push(OldFile {
                    spec: spec.clone(),
                    file: file.clone(),
                    note,
                }),
                None => merge.keep(spec, [file.clone()]),
            }
        }
    }
    let (bytes, rows) = open.iter().fold((0, 1), |(bytes, rows), old| {
        (bytes + old.file.size, rows + old.note.rows)
    });
    // A value takes its offset and more in memory, however well it was compressed.
    let row_bytes = 2 * bytes / rows + 8 * write.table.columns.len() as u64;
    let most_rows = session.engine().memory() as u64 / COPIES / row_bytes;

    let Some((keys, day_rows)) = merge.keys().await? else {
        return Ok(None);
    };
    let change = if proof.by_key.is_ok() && day_rows <= most_rows {
        let Some(change) = merge.by_key(open, keys).await? else {
            return Ok(None);
        };
        // Text and the names of directories may read back as other values than were written.
        let in_files = |name: &String| {
            write
                .table
                .columns
                .iter()
                .any(|column| column.name == *name)
        };
        let is_exact = matches!(write.table.format, Format::Parquet | Format::Orc)
            && shelf.zipper.columns().all(in_files);
        is_exact.then_some(change)
    } else if proof.rule.is_none() {
        merge.all_open(open).await?;
        None
    } else {
        return Ok(None);
    };

    let mut partitions = Vec::new();
    for (spec, files) in merge.result {
        // As with the plain plan, a dynamic overwrite leaves alone a partition that gets no row.
        if write.is_static() || !files.is_empty() {
            let mut partition = Partition { spec, files };
            tidy::bound(session, &merge.shelf, write, &mut partition).await?;
            partitions.push(partition);
        }
    }
    let delta = change.map(|change| Delta {
        read: proof.base.clone(),
        written: partitions.clone(),
        change,
    });
    Ok(Some(Merged { partitions, delta }))
}

struct Merge<'a> {
    session: &'a Session,
    shelf: Shelf,
    write: &'a Write,
    proof: &'a Proof,
    result: BTreeMap<PartitionSpec, Vec<DataFile>>,
}

impl Merge<'_> {
    /// Takes files with unchanged rows of the partition `spec` into the result.
    fn keep(&mut self, spec: &PartitionSpec, files: impl IntoIterator<Item = DataFile>) {
        self.result
            .entry(self.proof.destination(self.write, spec))
            .or_default()
            .extend(files.into_iter().map(|file| self.shelf.take_in(file)));
    }

    /// Writes the rows of `plan`, which has the statement's columns, into the result.
    async fn store(&mut self, plan: LogicalPlan) -> Result<()> {
        let write = Write {
            plan,
            ..self.write.clone()
        };
        for Partition { spec, files } in write
            .run(self.session, Some(Arc::new(self.shelf.clone())))
            .await?
        {
            self.result.entry(spec).or_default().extend(files);
        }
        Ok(())
    }

    /// The keys that the history meets, and how many rows have them. `None` if a key that has to be
    /// there once is there twice.
    async fn keys(&self) -> Result<Option<(KeySet, u64)>> {
        let (Self { session, proof, .. }, zipper) = (self, &self.shelf.zipper);
        let nothing = session.memory(zipper.table.schema(), Vec::new())?;
        let (mut all, mut rows) = (KeySet::default(), 0);
        for meeting in proof
            .meetings
            .iter()
            .filter(|meeting| meeting.is_unique || proof.by_key.is_ok())
        {
            let key = meeting
                .key
                .iter()
                .enumerate()
                .map(|(position, part)| part.clone().alias(format!("_c{position}")));
            let plan = LogicalPlanBuilder::from(with_history(&meeting.plan, zipper, &nothing)?)
                .project(key)?
                .build()?;
            let mut batches = session
                .rows(self.write.transaction.clone(), plan)
                .await?
                .batches;
            let (mut keys, earlier) = (KeySet::default(), rows);
            while let Some(batch) = batches.try_next().await? {
                keys.extend(hash_keys(batch.columns(), SEED)?);
                rows += batch.num_rows() as u64;
            }
            if meeting.is_unique && (keys.len() as u64) < rows - earlier {
                return Ok(None);
            }
            match all.is_empty() {
                true => all = keys,
                false => all.extend(keys),
            }
        }
        Ok(Some((all, rows)))
    }

    /// Streams every open row through the query. Closed rows that share their files are written again.
    async fn all_open(&mut self, open: Vec<OldFile>) -> Result<()> {
        let zipper = Arc::clone(&self.shelf.zipper);
        let partitions = open.into_iter().map(|old| Partition {
            spec: old.spec,
            files: vec![old.file],
        });
        // The proof holds for any closed row, so it may as well go through the query as around it.
        let history = self.session.scan(&zipper.table, partitions.collect())?;
        self.store(with_history(&self.write.plan, &zipper, &history)?)
            .await
    }

    /// Sends the open rows of `keys` through the query. Gives `None` if the result is not to be used.
    async fn by_key(&mut self, open: Vec<OldFile>, keys: KeySet) -> Result<Option<Change>> {
        let (session, write, zipper) = (self.session, self.write, Arc::clone(&self.shelf.zipper));
        let (files, keys) = (
            Arc::new(Files::new(session, &self.shelf, write)?),
            Arc::new(keys),
        );
        let notes = self
            .proof
            .base
            .iter()
            .flat_map(|partition| &partition.files)
            .filter_map(|file| Note::of(file, &self.shelf));
        let (all_open, last_end) = notes.fold((0, INVALID), |(open, end), note| {
            (open + note.open, end.max(note.last_end))
        });

        let (is_static, carried) = (write.is_static(), Arc::new(self.proof.carried.clone()));
        let mut touched: Vec<Touched> = Vec::new();
        let looked = self.in_parallel(open, |old| {
            let (files, keys) = (Arc::clone(&files), Arc::clone(&keys));
            let carried = Arc::clone(&carried);
            async move { Ok((old.touch(&files, &keys, is_static, &carried).await?, old)) }
        });
        for (found, old) in looked.await? {
            match found {
                Some(found) => touched.push(found),
                None => self.keep(&old.spec, [old.file]),
            }
        }
        let old_rows: Vec<_> = touched.iter().map(|touched| touched.rows.clone()).collect();
        let count = old_rows.iter().map(RecordBatch::num_rows).sum::<usize>();
        let history = session.memory(zipper.table.schema(), old_rows)?;
        let rows = session
            .rows(
                write.transaction.clone(),
                with_history(&write.plan, &zipper, &history)?,
            )
            .await?;
        let output = concat_batches(&rows.batches.schema(), &rows.collect().await?)?;

        if self.proof.rule.is_some() {
            let starts = zipper.start.moments(column(&output, &zipper.start.name)?)?;
            if starts
                .iter()
                .filter(|start| **start <= self.proof.last_start)
                .count()
                != count
            {
                return Ok(None);
            }
        }
        // A row with another key was made from the history, and may have had to meet more of it.
        if !hash_keys(&zipper.keys(&output)?, SEED)?
            .iter()
            .all(|hash| keys.contains(hash))
        {
            return Ok(None);
        }
        let change = Change {
            before: Versions {
                plan: history.build()?,
                rows: count as u64,
            },
            after: Versions {
                plan: session
                    .memory(output.schema(), vec![output.clone()])?
                    .build()?,
                rows: output.num_rows() as u64,
            },
            rest: Rest {
                open: all_open - count as u64,
                last_end,
            },
        };
        Ok(self
            .settle(touched, output, &files)
            .await?
            .then_some(change))
    }

    /// Puts the query's `output` into the files that wait to be patched, and the rest into new ones.
    /// Says whether that could be done.
    async fn settle(
        &mut self,
        touched: Vec<Touched>,
        output: RecordBatch,
        files: &Arc<Files>,
    ) -> Result<bool> {
        let schema = output.schema();
        let mut unplaced = BooleanBufferBuilder::new(output.num_rows());
        unplaced.append_n(output.num_rows(), true);
        let is_patching = touched.iter().any(|touched| touched.remains.is_none());
        let indexed = Arc::new(Output::new(
            output.slice(0, if is_patching { output.num_rows() } else { 0 }),
            &self.shelf.zipper,
        )?);
        let settled = self.in_parallel(touched, |touched| {
            let (files, output) = (Arc::clone(files), Arc::clone(&indexed));
            async move {
                Ok((
                    touched.old.spec.clone(),
                    touched.settle(&files, &output).await?,
                ))
            }
        });
        let mut loose = Vec::new();
        for (spec, settled) in settled.await? {
            let Some((remains, placed)) = settled else {
                return Ok(false);
            };
            self.keep(&spec, remains.files);
            placed
                .into_iter()
                .for_each(|row| unplaced.set_bit(row as usize, false));
            for rows in remains.loose {
                loose.push(RecordBatch::try_new(
                    Arc::clone(&schema),
                    rows.columns()[..schema.fields().len()].to_vec(),
                )?);
            }
        }
        loose.push(select(&output, unplaced.finish())?);
        self.store(self.session.memory(schema, loose)?.build()?)
            .await?;
        Ok(true)
    }

    async fn in_parallel<T, R: Send + 'static, F>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> F,
    ) -> Result<Vec<R>>
    where
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let tasks = stream::iter(items).map(|item| joined(SpawnedTask::spawn(work(item))));
        tasks
            .buffer_unordered(self.session.engine().threads())
            .try_collect()
            .await
    }
}

/// `plan` with the rows of `history` wherever it reads the zipper table.
fn with_history(
    plan: &LogicalPlan,
    zipper: &Zipper,
    history: &LogicalPlanBuilder,
) -> Result<LogicalPlan> {
    let replaced = plan.clone().transform_up_with_subqueries(|step| {
        let Some((scan, _)) = history_scan(&step, zipper) else {
            return Ok(Transformed::no(step));
        };
        let names = zipper.table.all_columns().map(|column| ident(&column.name));
        let rows = history
            .clone()
            .project(names)?
            .alias(scan.table_name.clone())?;
        let rows = rows.filter(conjunction(scan.filters.clone()).unwrap_or(lit(true)))?;
        Ok(Transformed::yes(
            rows.project(columns(&scan.projected_schema))?.build()?,
        ))
    });
    Ok(replaced?.data)
}
