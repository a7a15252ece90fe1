//! A node's draws by class, several classes to a word.
//!
//! A word's lowest field counts rows, and each of the others holds the draws of one class. So a row
//! is one addition, and running sums are taken for all of a word's classes at once.

use fearless_simd::{f64x4, prelude::*, u64x4};

use super::ahead::Ahead;
use super::summary::first;
use crate::kernel::Simd;
use crate::kernel::cells::{COPIES, COUNT, Cell, Prefixes, SUMS, WEIGHT};
use crate::kernel::math::ROUNDER;

/// With more draws than this, a word has no room for two classes.
pub const MOST_DRAWS: u32 = (1 << 21) - 1;

#[derive(Default)]
pub struct Packed {
    /// For each row, its word and what it adds there.
    words: Vec<u32>,
    amounts: Vec<u64>,
    bits: u32,
    /// The classes present, in the order that they come.
    present: Vec<u32>,
    /// For each class: its word, and a 1 in its field. Clear between nodes.
    fields: Vec<(u32, u64)>,
    copies: Vec<[u64; COPIES]>,
}

impl Packed {
    #[inline(always)]
    fn per_word(&self) -> usize {
        (u64::BITS / self.bits - 1) as usize
    }

    /// Adds the draws of each class that is present to `total`.
    #[inline(always)]
    pub fn set(
        &mut self,
        (labels, classes): (&[u32], usize),
        rows: &[u32],
        tags: &[u32],
        draws: u32,
        total: &mut Vec<f64>,
    ) {
        self.bits = draws.ilog2() + 1;
        let (per_word, bits) = (self.per_word(), self.bits);
        let (words, amounts) = (first(&mut self.words, rows.len()), first(&mut self.amounts, rows.len()));
        words.iter_mut().zip(rows).for_each(|(label, &row)| *label = labels[row as usize]);
        let (fields, mut next) = (first(&mut self.fields, classes), (0, 1));
        self.present.clear();
        for &label in &*words {
            if fields[label as usize].1 == 0 {
                fields[label as usize] = (next.0, 1 << (bits * next.1));
                next = if next.1 as usize == per_word { (next.0 + 1, 1) } else { (next.0, next.1 + 1) };
                self.present.push(label);
                if self.present.len() == classes {
                    break;
                }
            }
        }
        // Rows take turns among copies of the totals, so that a run of one word does not wait in line.
        let copies = first(&mut self.copies, next.0 as usize + 1);
        copies.fill([0; COPIES]);
        for (row, ((word, amount), tag)) in words.iter_mut().zip(amounts).zip(tags).enumerate() {
            let (own, unit) = fields[*word as usize];
            (*word, *amount) = (own, unit * u64::from(tag >> 1) + 1);
            copies[own as usize][row % COPIES] += *amount;
        }
        total.extend(self.present.iter().map(|&class| {
            let (word, unit) = std::mem::take(&mut fields[class as usize]);
            (copies[word as usize].iter().sum::<u64>() >> unit.trailing_zeros() & ((1 << bits) - 1)) as u32
                as f64
        }));
    }

    /// The rows' cells, if just two classes are present.
    #[inline(always)]
    pub fn set_cells(&self, tags: &[u32], count_bits: u32, cells: &mut [Cell]) {
        for (cell, (amount, tag)) in cells.iter_mut().zip(self.amounts.iter().zip(tags)) {
            *cell = Cell::new((amount >> (2 * self.bits)) as i64, (tag >> 1).into(), 1, count_bits);
        }
    }

    /// Sets `prefixes` to the running sums over `count` places. `sums` is clear before and after.
    #[inline(always)]
    pub fn fill<S: Simd>(
        &self,
        simd: S,
        places: &[u32],
        count: usize,
        sums: &mut Vec<u64>,
        prefixes: &mut Prefixes,
        ahead: Option<Ahead>,
    ) {
        let (classes, per_word, stride) = (self.present.len(), self.per_word(), count.next_multiple_of(4));
        let sums = first(sums, classes.div_ceil(per_word) * stride);
        let cells =
            places.iter().zip(&self.words).map(|(&place, &word)| word as usize * stride + place as usize);
        match ahead {
            None => cells.zip(&self.amounts).for_each(|(cell, amount)| sums[cell] += amount),
            Some(ahead) => cells.zip(&self.amounts).zip(ahead.rows).for_each(|((cell, amount), &row)| {
                ahead.fetch(row);
                sums[cell] += amount;
            }),
        }
        prefixes.reshape(SUMS + classes, count);
        let mask = (1u64 << self.bits) - 1;
        for (word, sums) in sums.chunks_exact_mut(stride).enumerate() {
            let mut running = 0;
            for sum in &mut *sums {
                running += *sum;
                *sum = running;
            }
            let (sums, lanes) =
                (sums.as_chunks_mut::<4>().0, word * per_word..classes.min((word + 1) * per_word));
            for (lane, field) in lanes.zip(1..) {
                for (out, four) in prefixes.lane_mut(SUMS + lane).as_chunks_mut().0.iter_mut().zip(&*sums) {
                    *out = floats(u64x4::simd_from(simd, *four) >> (self.bits * field) & mask).into();
                }
            }
        }
        // No field's total overflows, so the words can be added up, and then the fields of classes.
        let (all, others) = sums.split_at_mut(stride);
        for other in others.chunks_exact_mut(stride) {
            all.iter_mut().zip(other).for_each(|(all, other)| *all += std::mem::take(other));
        }
        for (out, four) in prefixes.lane_mut(COUNT).as_chunks_mut().0.iter_mut().zip(all.as_chunks::<4>().0) {
            *out = floats(u64x4::simd_from(simd, *four) & mask).into();
        }
        for (out, four) in
            prefixes.lane_mut(WEIGHT).as_chunks_mut().0.iter_mut().zip(all.as_chunks_mut::<4>().0)
        {
            let (mut fields, mut weight) =
                (u64x4::simd_from(simd, std::mem::take(four)), u64x4::splat(simd, 0));
            for _ in 0..per_word.min(classes) {
                fields >>= self.bits;
                weight += fields;
            }
            *out = floats(weight & mask).into();
        }
    }
}

#[inline(always)]
fn floats<S: Simd>(wholes: u64x4<S>) -> f64x4<S> {
    (wholes + ROUNDER.to_bits()).bitcast::<f64x4<S>>() - ROUNDER
}
