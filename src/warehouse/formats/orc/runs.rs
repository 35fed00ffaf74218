//! ORC's first run-length encodings, which every reader knows: of integers, bytes and booleans.

use crate::warehouse::formats::columnar::put_varint;

const SHORTEST_RUN: usize = 3;
const LONGEST_RUN: usize = 127 + SHORTEST_RUN;
const MOST_LITERALS: usize = 128;

/// Appends `value` with its sign in the lowest bit.
pub fn put_signed(value: i128, out: &mut Vec<u8>) {
    put_varint(((value << 1) ^ (value >> 127)) as u128, out);
}

/// Integers that may be negative.
pub fn signed(values: &[i64]) -> Vec<u8> {
    integers(values, |value, out| put_signed(value.into(), out))
}

/// Lengths, codes and other integers that are never negative.
pub fn unsigned(values: &[i64]) -> Vec<u8> {
    integers(values, |value, out| put_varint(value as u128, out))
}

/// Bytes.
pub fn bytes(values: &[u8]) -> Vec<u8> {
    let put = |value, out: &mut Vec<u8>| out.push(value);
    encode(values, |a, b| (a == b).then_some(0), |_, _| {}, put)
}

/// Booleans, eight to a byte with the first in the highest bit.
pub fn booleans(values: impl Iterator<Item = bool>) -> Vec<u8> {
    let values: Vec<bool> = values.collect();
    let byte = |bits: &[bool]| {
        (bits.iter().enumerate())
            .map(|(n, &b)| u8::from(b) << (7 - n))
            .sum()
    };
    bytes(&values.chunks(8).map(byte).collect::<Vec<u8>>())
}

fn integers(values: &[i64], put: impl Fn(i64, &mut Vec<u8>)) -> Vec<u8> {
    let step = |a: i64, b: i64| b.checked_sub(a)?.try_into().ok();
    encode(values, step, |step, out| out.push(step as u8), put)
}

/// Cuts `values` into runs, in which each value is one `step` from the last, and literals.
fn encode<T: Copy>(
    values: &[T],
    step: impl Fn(T, T) -> Option<i8>,
    put_step: impl Fn(i8, &mut Vec<u8>),
    put: impl Fn(T, &mut Vec<u8>),
) -> Vec<u8> {
    let literals = |values: &[T], out: &mut Vec<u8>| {
        for stretch in values.chunks(MOST_LITERALS) {
            out.push((stretch.len() as u8).wrapping_neg());
            stretch.iter().for_each(|&value| put(value, out));
        }
    };
    let mut out = Vec::new();
    let (mut literals_from, mut at) = (0, 0);
    while at < values.len() {
        let ahead = &values[at..values.len().min(at + LONGEST_RUN)];
        let mut steps = ahead.windows(2).map(|pair| step(pair[0], pair[1]));
        let run = (steps.next().flatten()).map(|first| {
            (
                first,
                2 + steps.take_while(|next| *next == Some(first)).count(),
            )
        });
        match run {
            Some((step, length)) if length >= SHORTEST_RUN => {
                literals(&values[literals_from..at], &mut out);
                out.push((length - SHORTEST_RUN) as u8);
                put_step(step, &mut out);
                put(values[at], &mut out);
                at += length;
                literals_from = at;
            }
            _ => at += 1,
        }
    }
    literals(&values[literals_from..], &mut out);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_examples_of_the_specification() {
        assert_eq!(bytes(&[0; 100]), [0x61, 0x00]);
        assert_eq!(bytes(&[0x44, 0x45]), [0xfe, 0x44, 0x45]);
        assert_eq!(booleans((0..8).map(|n| n == 0)), [0xff, 0x80]);
        assert_eq!(unsigned(&[7; 100]), [0x61, 0x00, 0x07]);
        assert_eq!(
            unsigned(&(1..=100).rev().collect::<Vec<_>>()),
            [0x61, 0xff, 0x64]
        );
    }
}
