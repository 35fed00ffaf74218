//! Hashing and numbering the keys of rows, a batch at a time.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;
use std::mem;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::common::resources_err;
use datafusion::error::Result;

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

/// The distinct values of `column`, NULL included, and the position among them of each row's.
pub fn distinct(column: &ArrayRef) -> Result<(ArrayRef, Vec<u32>)> {
    if is_one_text(column) {
        return Ok((column.slice(0, 1), vec![0; column.len()]));
    }
    let mut table = KeyTable::default();
    let numbers = table.number(std::slice::from_ref(column))?;
    let mut examples = vec![0; table.len()];
    numbers
        .iter()
        .zip(0..)
        .for_each(|(number, row)| examples[*number as usize] = row);
    Ok((take(column, &UInt32Array::from(examples), None)?, numbers))
}

/// Whether all rows have the same text, as they do in a partition column.
pub(super) fn is_one_text(column: &ArrayRef) -> bool {
    let Some(texts) = column
        .as_string_opt::<i32>()
        .filter(|texts| !texts.is_empty() && texts.null_count() == 0)
    else {
        return false;
    };
    let (offsets, length) = (texts.value_offsets(), texts.value_length(0));
    let bytes = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
    bytes[length as usize..] == bytes[..bytes.len() - length as usize]
        && offsets
            .iter()
            .zip(&offsets[1..])
            .fold(true, |is_even, (start, end)| {
                is_even & (end - start == length)
            })
}

/// Numbers distinct keys from 0, in the order in which they first come. NULL equals NULL.
///
/// It is not a library's hash table because millions of keys miss the cache at every look-up, and
/// those cannot be asked to fetch the slots of many keys at once.
#[derive(Debug, Default)]
pub(super) struct KeyTable {
    /// Empty, or half of a key's hash above its position in `entries`. At most half are in use.
    slots: Vec<u64>,
    /// For each key, its length above its number, and then its bytes. Nothing is at position 0.
    entries: Vec<[u8; 8]>,
    len: u32,
    hasher: foldhash::quality::RandomState,
}

/// How many keys are looked up together.
const GROUP: usize = 128;
/// A table with no more slots than this stays in cache.
const CACHED_SLOTS: usize = 1 << 15;

impl KeyTable {
    /// The number of each row's key.
    pub fn number(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        if let [column] = columns
            && let Some(texts) = column.as_string_opt::<i32>()
        {
            // No text has this byte.
            return self.number_bytes(
                texts
                    .iter()
                    .map(|text| text.map_or(&[0xFF][..], str::as_bytes)),
            );
        }
        let fields = columns
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(columns)?;
        self.number_bytes(rows.iter().map(|row| row.data()))
    }

    fn number_bytes<'a>(
        &mut self,
        mut keys: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Result<Vec<u32>> {
        let (mut numbers, mut group) = (Vec::with_capacity(keys.len()), Vec::with_capacity(GROUP));
        while keys.len() > 0 {
            if (self.len() + GROUP) * 2 > self.slots.len() {
                self.grow();
            }
            group.clear();
            group.extend(keys.by_ref().take(GROUP).map(|key| (self.hash(key), key)));
            if self.slots.len() > CACHED_SLOTS {
                // These reads do not depend on one another, so their misses overlap.
                let slots = || group.iter().map(|(hash, _)| self.slots[self.home(*hash)]);
                black_box(slots().fold(0, |all, slot| all ^ slot));
                let entries = slots()
                    .zip(&group)
                    .map(|(slot, (hash, _))| slot as u32 * u32::from((slot >> 32) as u32 == *hash));
                black_box(entries.fold(0, |all, at| all ^ self.entries[at as usize][0]));
            }
            numbers.extend(group.iter().map(|(hash, key)| self.find_or_add(*hash, key)));
            if u32::try_from(self.entries.len()).is_err() {
                return resources_err!("the keys of a window take more than 32 GB");
            }
        }
        Ok(numbers)
    }

    fn hash(&self, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(key);
        hasher.finish() as u32
    }

    /// The slot at which the search for a hash begins.
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline]
    fn find_or_add(&mut self, hash: u32, key: &[u8]) -> u32 {
        let mut at = self.home(hash);
        while self.slots[at] != 0 {
            if (self.slots[at] >> 32) as u32 == hash {
                let (head, bytes) = self.entries[self.slots[at] as u32 as usize..].split_at(1);
                let head = u64::from_le_bytes(head[0]);
                if (head >> 32) as usize == key.len()
                    && is_equal(&bytes.as_flattened()[..key.len()], key)
                {
                    return head as u32;
                }
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
        let start = self.entries.len();
        self.slots[at] = u64::from(hash) << 32 | start as u64;
        self.entries
            .push(((key.len() as u64) << 32 | u64::from(self.len)).to_le_bytes());
        self.entries
            .resize(start + 1 + key.len().div_ceil(8), [0; 8]);
        self.entries[start + 1..].as_flattened_mut()[..key.len()].copy_from_slice(key);
        self.len += 1;
        self.len - 1
    }

    fn grow(&mut self) {
        self.entries.resize(self.entries.len().max(1), [0; 8]);
        let size = (self.slots.len() * 2).max(4 * GROUP);
        for slot in mem::replace(&mut self.slots, vec![0; size])
            .into_iter()
            .filter(|slot| *slot != 0)
        {
            let mut at = self.home((slot >> 32) as u32);
            while self.slots[at] != 0 {
                at = (at + 1) & (size - 1);
            }
            self.slots[at] = slot;
        }
    }

    /// How many distinct keys there have been.
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The bytes that it holds.
    pub fn size(&self) -> usize {
        (self.slots.len() + self.entries.capacity()) * 8
    }
}

/// Compares keys of one length; the usual ones without a call.
#[inline]
fn is_equal(a: &[u8], b: &[u8]) -> bool {
    match a.len() {
        4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        _ => a == b,
    }
}
