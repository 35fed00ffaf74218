//! Parquet's hybrid of run lengths and bit packing, for dictionary codes and definition levels.

use crate::warehouse::formats::columnar::put_varint;

/// Shorter runs are bit-packed, which readers decode faster than many small runs.
const SHORTEST_RUN: usize = 32;
/// The most values in one bit-packed stretch: 63 groups, whose header is one byte.
const LONGEST_PACKED: usize = 63 * 8;

/// Appends `values`, each of which fits in `width` bits; `width` is from 1 to 16.
pub fn encode(values: &[u16], width: u32, out: &mut Vec<u8>) {
    let mut packed_from = 0;
    let mut at = 0;
    while at < values.len() {
        let first = values[at];
        let ahead = values[at..].first_chunk::<SHORTEST_RUN>();
        if ahead == Some(&[first; SHORTEST_RUN]) {
            pack(&values[packed_from..at], width, out);
            let length = run_length(&values[at..]);
            run(first, length, width, out);
            at += length;
            packed_from = at;
        } else {
            at += 8;
        }
    }
    pack(&values[packed_from..], width, out);
}

/// Appends `length` times `value`.
pub fn run(value: u16, length: usize, width: u32, out: &mut Vec<u8>) {
    put_varint((length as u128) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn run_length(values: &[u16]) -> usize {
    let block = [values[0]; SHORTEST_RUN];
    let blocks = values.as_chunks::<SHORTEST_RUN>().0;
    let whole = SHORTEST_RUN * blocks.iter().take_while(|next| **next == block).count();
    let rest = values[whole..].iter();
    whole + rest.take_while(|next| **next == values[0]).count()
}

/// Only the last call for a page may have a part of a group, which is filled up with zeros.
fn pack(values: &[u16], width: u32, out: &mut Vec<u8>) {
    for stretch in values.chunks(LONGEST_PACKED) {
        out.push((stretch.len().div_ceil(8) << 1 | 1) as u8);
        for group in stretch.chunks(8) {
            let bits = (group.iter().rev()).fold(0, |bits, &v| bits << width | u128::from(v));
            let end = out.len() + width as usize;
            out.extend_from_slice(&bits.to_le_bytes());
            out.truncate(end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_the_example_of_the_specification_and_then_a_run() {
        let values: Vec<u16> = (0..8).chain([5; 100]).collect();
        let mut out = Vec::new();
        encode(&values, 3, &mut out);
        assert_eq!(out, [3, 0b1000_1000, 0b1100_0110, 0b1111_1010, 200, 1, 5]);
    }
}
