//! Finds the distinct values of a column of strings, and gives up early where they are many.

use std::hash::BuildHasher;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// How many values are seen before the number of distinct ones is estimated.
const SAMPLE: usize = 4096;
/// The most bytes that the distinct values may have together.
const MAX_BYTES: usize = 1 << 20;

/// The bytes of a text or binary array; `None` for any other type.
pub fn as_bytes(array: &ArrayRef) -> Option<BinaryArray> {
    match array.as_string_opt::<i32>() {
        Some(text) => Some(text.clone().into()),
        None => array.as_binary_opt::<i32>().cloned(),
    }
}

/// One string within its array's buffer.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    /// The buffer from the string's first byte on, so that short strings can be loaded whole.
    pub onward: &'a [u8],
    /// The string's length.
    pub len: usize,
}

impl<'a> Value<'a> {
    /// The string.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.onward[..self.len]
    }

    /// The first 16 bytes, padded with zeros. Strings with different heads sort as their heads do.
    #[inline]
    pub fn head(self) -> u128 {
        let len = self.len.min(16);
        let bytes = self.onward.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 16];
            padded[..len].copy_from_slice(&self.onward[..len]);
            padded
        });
        u128::from_be_bytes(bytes) & HEAD_MASKS[len]
    }
}

const HEAD_MASKS: [u128; 17] = {
    let mut masks = [0; 17];
    let mut len = 1;
    while len <= 16 {
        masks[len] = u128::MAX << (128 - 8 * len);
        len += 1;
    }
    masks
};

/// The values of `array` that are not NULL, in order.
#[inline]
pub fn values(array: &BinaryArray) -> impl Iterator<Item = Value<'_>> {
    let data = array.value_data();
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    array
        .value_offsets()
        .windows(2)
        .enumerate()
        .filter(move |(row, _)| nulls.is_none_or(|nulls| nulls.is_valid(*row)))
        .map(move |(_, ends)| Value {
            onward: &data[ends[0] as usize..],
            len: (ends[1] - ends[0]) as usize,
        })
}

/// The bytes that the rows of `array` span.
pub fn span(array: &BinaryArray) -> &[u8] {
    let offsets = array.value_offsets();
    &array.value_data()[offsets[0] as usize..offsets[array.len()] as usize]
}

/// A column as its distinct values and a code for each value that is not NULL.
pub struct Dictionary<'a> {
    /// The distinct values, in the order in which they first appear.
    pub entries: Vec<&'a [u8]>,
    /// Positions in `entries`.
    pub codes: Vec<u16>,
}

struct Slot {
    head: u128,
    hash: u64,
    len: u32,
    code: u16,
}

impl<'a> Dictionary<'a> {
    /// `None` where a dictionary would not pay, which the first few thousand rows mostly tell.
    pub fn of(chunks: &'a [BinaryArray]) -> Option<Self> {
        let total: usize = chunks.iter().map(|c| c.len() - c.null_count()).sum();
        let hasher = FixedState::default();
        let mut slots = HashTable::<Slot>::with_capacity(64);
        let mut entries: Vec<&[u8]> = Vec::new();
        let mut codes = Vec::with_capacity(total);
        let mut bytes = 0;
        let mut estimated = false;
        for chunk in chunks {
            let constant = is_constant(chunk);
            for value in values(chunk) {
                let head = value.head();
                let short = value.len <= 16;
                let hash = match short {
                    true => hasher.hash_one(head),
                    false => hasher.hash_one(value.bytes()),
                };
                let same = |slot: &Slot| {
                    slot.head == head
                        && slot.len as usize == value.len
                        && (short || entries[usize::from(slot.code)] == value.bytes())
                };
                let code = match slots.find(hash, same) {
                    Some(slot) => slot.code,
                    None => {
                        let code = u16::try_from(entries.len()).ok()?;
                        let len = value.len as u32;
                        let slot = Slot {
                            head,
                            hash,
                            len,
                            code,
                        };
                        slots.insert_unique(hash, slot, |slot| slot.hash);
                        entries.push(value.bytes());
                        bytes += value.len;
                        if bytes > MAX_BYTES || entries.len() > total.div_ceil(2) {
                            return None;
                        }
                        if !estimated && codes.len() >= SAMPLE {
                            estimated = true;
                            if !repeats_enough(codes.len() + 1, entries.len(), total) {
                                return None;
                            }
                        }
                        code
                    }
                };
                if constant {
                    codes.resize(codes.len() + chunk.len(), code);
                    break;
                }
                codes.push(code);
            }
        }
        (total > 0).then_some(Self { entries, codes })
    }
}

/// Whether a value is likely to stand four times among `total`. Drawing `seen` from `n` equally
/// common values gives about `seen² / 2n` repeats; a quarter of the sample is always enough.
fn repeats_enough(seen: usize, distinct: usize, total: usize) -> bool {
    let repeats = seen - distinct;
    repeats * 4 >= seen || repeats * total >= 2 * seen * seen
}

/// Whether all rows hold one value, which two passes over whole buffers tell.
fn is_constant(array: &BinaryArray) -> bool {
    if array.is_empty() || array.null_count() > 0 {
        return false;
    }
    let (all, len) = (span(array), array.value_length(0));
    let offsets = array.value_offsets();
    all[len as usize..] == all[..all.len() - len as usize]
        && std::iter::zip(offsets, &offsets[1..]).fold(true, |even, (a, b)| even & (b - a == len))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(values: impl IntoIterator<Item = String>) -> [BinaryArray; 1] {
        [BinaryArray::from_iter_values(values)]
    }

    #[test]
    fn values_that_share_a_head_stay_apart() {
        let words = [
            "",
            "\0",
            "a",
            "a\0",
            "0123456789abcdefX",
            "0123456789abcdefY",
        ];
        let chunks = column(words.iter().cycle().take(60).map(|w| w.to_string()));
        let dictionary = Dictionary::of(&chunks).unwrap();
        assert_eq!(dictionary.entries, words.map(str::as_bytes));
        assert_eq!(dictionary.codes[6..12], [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_repeated_pattern_of_uneven_values_is_not_a_constant() {
        assert!(is_constant(&column(["aa", "aa"].map(String::from))[0]));
        assert!(!is_constant(
            &column(["aa", "a", "aaa"].map(String::from))[0]
        ));
    }

    #[test]
    fn keys_get_no_dictionary_and_thousands_of_categories_do() {
        assert!(Dictionary::of(&column((0..20_000).map(|n| n.to_string()))).is_none());
        let categories = column((0..20_000).map(|n| (n % 3000).to_string()));
        assert_eq!(Dictionary::of(&categories).unwrap().entries.len(), 3000);
    }
}
