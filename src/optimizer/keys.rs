//! Hashing and numbering the keys of rows, a batch at a time.

use std::hash::BuildHasher;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::error::Result;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

/// A hash for each row of `columns`. Equal keys of equal types have equal hashes under one `seed`.
pub fn hash_keys(columns: &[ArrayRef], seed: u64) -> Result<Vec<u64>> {
    let mut hashes = vec![0; columns.first().map_or(0, |column| column.len())];
    create_hashes(columns, &QualityRandomState::with_seed(seed), &mut hashes)?;
    Ok(hashes)
}

/// Whether values of this type are equal exactly when their bytes are.
pub(super) fn is_plain(ty: &DataType) -> bool {
    !ty.is_nested() && !ty.is_floating() && !ty.is_null()
}

/// Numbers distinct keys from 0, in the order in which they first come. NULL equals NULL.
#[derive(Debug, Default)]
pub(super) struct KeyTable {
    /// Half of a key's hash, and its number.
    slots: HashTable<(u32, u32)>,
    bytes: Vec<u8>,
    /// Where in `bytes` each key ends.
    ends: Vec<usize>,
    hasher: foldhash::fast::RandomState,
}

impl KeyTable {
    /// The number of each row's key.
    pub fn number(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        if let [column] = columns
            && let Some(texts) = column.as_string_opt::<i32>()
        {
            // No text has this byte.
            return Ok(self.number_bytes(texts.iter().map(|text| text.map_or(&[0xFF][..], str::as_bytes))));
        }
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(columns)?;
        Ok(self.number_bytes(rows.iter().map(|row| row.data())))
    }

    fn number_bytes<'a>(&mut self, keys: impl Iterator<Item = &'a [u8]>) -> Vec<u32> {
        let Self { slots, bytes, ends, hasher } = self;
        let spread = |half: u32| u64::from(half).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mut last: Option<(&[u8], u32)> = None;
        let numbers = keys.map(|key| {
            if let Some((_, number)) = last.filter(|(last, _)| *last == key) {
                return number;
            }
            let half = hasher.hash_one(key) as u32;
            let is_key = |&(other, number): &(u32, u32)| {
                let number = number as usize;
                other == half && *key == bytes[number.checked_sub(1).map_or(0, |before| ends[before])..ends[number]]
            };
            let number = match slots.entry(spread(half), is_key, |(half, _)| spread(*half)) {
                Entry::Occupied(slot) => slot.get().1,
                Entry::Vacant(slot) => {
                    bytes.extend_from_slice(key);
                    ends.push(bytes.len());
                    slot.insert((half, ends.len() as u32 - 1)).get().1
                }
            };
            last = Some((key, number));
            number
        });
        numbers.collect()
    }

    /// How many distinct keys there have been.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        self.slots.allocation_size() + self.bytes.capacity() + self.ends.capacity() * size_of::<usize>()
    }
}
