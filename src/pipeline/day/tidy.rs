//! Keeps the number of a partition's files bounded, by merging small ones of like age.

use datafusion::logical_expr::ident;
use futures::TryStreamExt;

use super::files::Files;
use super::note::{Note, Shelf};
use crate::error::Result;
use crate::session::{Session, Write};
use crate::warehouse::{DataFile, Partition};

/// With more files than this, some are merged whatever their size.
const MOST_FILES: usize = 190;
/// With more files than this, those that hold no more than a batch between them are merged.
const FEW_FILES: usize = 16;
/// How many files become one.
const AT_ONCE: usize = 4;
/// A file that would have more rows is not worth making: such a table has many files by its size.
const MOST_ROWS: u64 = 16_000_000;

/// Makes a partition of a few hundred rows one file, in order of key with the newest version first.
pub(super) async fn gather_if_tiny(
    session: &Session,
    shelf: &Shelf,
    write: &Write,
    partition: &mut Partition,
) -> Result<()> {
    let rows: Option<u64> = partition.files.iter().map(|file| file.rows).sum();
    let tiny = session.state()?.config().batch_size() as u64 / 64;
    if partition.files.len() > 1 && rows.is_some_and(|rows| rows <= tiny) {
        partition.files = combine(session, shelf, write, partition.clone(), true)
            .await?
            .into_iter()
            .collect();
    }
    Ok(())
}

/// Merges files of `partition` until it has few enough. Open and closed rows stay apart.
pub(super) async fn bound(
    session: &Session,
    shelf: &Shelf,
    write: &Write,
    partition: &mut Partition,
) -> Result<()> {
    gather_if_tiny(session, shelf, write, partition).await?;
    let batch = session.state()?.config().batch_size() as u64;
    while partition.files.len() > FEW_FILES {
        let noted = partition
            .files
            .iter()
            .filter_map(|file| Some((Note::of(file, shelf)?, file)));
        let mut noted: Vec<_> = noted.collect();
        noted.sort_by_key(|(note, _)| {
            (
                note.open == 0,
                if note.open == 0 {
                    note.last_end
                } else {
                    note.last_start
                },
            )
        });
        let rows = |run: &[(Note, &DataFile)]| run.iter().map(|(note, _)| note.rows).sum::<u64>();
        let runs = noted
            .windows(AT_ONCE)
            .filter(|run| (run[0].0.open == 0) == (run[AT_ONCE - 1].0.open == 0));
        let most = if partition.files.len() > MOST_FILES {
            MOST_ROWS
        } else {
            batch
        };
        let Some(run) = runs
            .min_by_key(|run| rows(run))
            .filter(|run| rows(run) <= most)
        else {
            break;
        };

        let files: Vec<_> = run.iter().map(|(_, file)| DataFile::clone(file)).collect();
        partition.files.retain(|file| !files.contains(file));
        let merged = combine(
            session,
            shelf,
            write,
            Partition {
                spec: partition.spec.clone(),
                files,
            },
            false,
        )
        .await?;
        partition.files.extend(merged);
    }
    Ok(())
}

async fn combine(
    session: &Session,
    shelf: &Shelf,
    write: &Write,
    part: Partition,
    sorted: bool,
) -> Result<Option<DataFile>> {
    let mut plan = session.scan(&write.table, vec![part])?;
    if sorted {
        let keys = shelf
            .zipper
            .key
            .iter()
            .map(|name| ident(name).sort(true, true));
        plan = plan.sort(keys.chain([shelf.zipper.start.in_order().sort(false, false)]))?;
    }
    let mut batches = session
        .rows(write.transaction.clone(), plan.build()?)
        .await?
        .batches;
    let files = Files::new(session, shelf, write)?;
    let mut file = files.create();
    while let Some(batch) = batches.try_next().await? {
        file.write(&batch)?;
    }
    file.close()
}
