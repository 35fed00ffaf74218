//! A scan, divided beforehand among processes that have no queue in common.
//!
//! Every piece of every file is in exactly one [`Share`].

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::exec::{PieceOf, ScanExec};
use super::read::Reading;
use crate::error::Result;
use crate::types::{Parcel, PartitionSpec};
use crate::warehouse::{DataFile, Partition, Table};

/// What one stream reads, in order: files, each with its partition and some of its byte ranges.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Share(Vec<(PartitionSpec, DataFile, Vec<Range<u64>>)>);

#[derive(Serialize, Deserialize)]
struct Facts {
    table: Arc<Table>,
    projection: Vec<usize>,
    strict: bool,
    zone: String,
    batch_rows: usize,
    limit: Option<usize>,
}

impl Share {
    /// The files of which it has a part.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        self.0.iter().map(|(_, file, _)| file)
    }
}

impl ScanExec {
    /// For each stream, a run of neighbouring pieces with about as many bytes as the others have.
    pub fn shares(&self) -> Vec<Share> {
        let size = |piece: &PieceOf| u128::from(piece.range.end - piece.range.start);
        let total = self.pieces.iter().map(size).sum::<u128>() + 1;
        let mut shares = vec![Share::default(); self.streams()];
        let (mut before, mut previous) = (0, None);
        for piece in self.pieces.iter() {
            let stream = ((before + size(piece) / 2) * shares.len() as u128 / total) as usize;
            before += size(piece);
            let (Share(share), place) = (&mut shares[stream], (piece.partition, piece.file));
            match share.last_mut() {
                Some((.., ranges)) if previous == Some(place) => ranges.push(piece.range.clone()),
                _ => {
                    let Partition { spec, files } = &self.partitions()[piece.partition];
                    let file = files[piece.file].clone();
                    share.push((spec.clone(), file, vec![piece.range.clone()]));
                }
            }
            previous = Some(place);
        }
        shares
    }

    /// All about this scan but its files.
    pub fn pack(&self) -> Result<Parcel> {
        let (request, whole) = (&self.reading.request, self.table().schema());
        let columns = self.reading.schema.fields().iter();
        let columns = columns.map(|field| whole.index_of(field.name()));
        let facts = Facts {
            table: Arc::clone(&request.table),
            projection: columns.collect::<Result<_, _>>()?,
            strict: request.strict,
            zone: request.zone.to_string(),
            batch_rows: request.batch_rows,
            limit: self.limit,
        };
        let predicate = request.predicate.iter().cloned().collect();
        Parcel::new(&facts, request.table.data_schema(), predicate)
    }

    /// The scan that was [packed](Self::pack), as one stream over `share`.
    pub fn unpack(parcel: &Parcel, share: Share) -> Result<Self> {
        let facts: Facts = parcel.facts()?;
        let reading = Reading::new(
            facts.table,
            facts.projection,
            parcel.exprs.first().cloned(),
            facts.strict,
            facts.zone.parse()?,
            facts.batch_rows,
        )?;
        let (mut partitions, mut pieces) = (Vec::new(), Vec::new());
        for (partition, (spec, file, ranges)) in share.0.into_iter().enumerate() {
            let files = vec![file];
            partitions.push(Partition { spec, files });
            pieces.extend(ranges.into_iter().map(|range| PieceOf {
                partition,
                file: 0,
                range,
            }));
        }
        let mut scan = Self::with_streams(Arc::new(reading), partitions.into(), facts.limit, 1, 1);
        scan.pieces = pieces.into();
        Ok(scan)
    }
}
