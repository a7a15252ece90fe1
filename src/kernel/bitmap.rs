//! Sets of rows as bitmaps, and sums over them.
//!
//! A bit that is left alone in a float's exponent is 0 or a power of two, so masking and adding
//! take one multiply-add. The product is exact, so fusing it changes no result. For a word's bits
//! to reach their lanes cheaply, its rows' floats are kept in the order of [`slot`].

use bytemuck::{Pod, Zeroable};
use fearless_simd::{f32x8, i8x32, prelude::*, u8x32, u32x8, u64x4};

/// The rows of one word.
pub const ROWS: usize = 64;

/// The two highest bits of an exponent, each with what undoes the factor that it stands for.
const FACTORS: [(u32, f32); 2] = [(1 << 29, (1u64 << 63) as f32), (1 << 30, 0.5)];

/// One float for each row of a word.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Floats(pub [f32; ROWS]);

// SAFETY: it is an array of plain numbers, whose size is a multiple of its alignment.
unsafe impl Zeroable for Floats {}
// SAFETY: as above.
unsafe impl Pod for Floats {}

impl Floats {
    pub const ZERO: Self = Self([0.0; ROWS]);

    #[inline(always)]
    fn vector<S: Simd>(&self, simd: S, step: usize) -> f32x8<S> {
        f32x8::simd_from(simd, self.0.as_chunks().0[step])
    }
}

/// Rows `64 * index + bit`. A set of rows lists its words in order, and may leave out empty ones.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Word {
    pub bits: u64,
    pub index: u32,
}

/// Where a row's float is kept, in its word or in a run of words.
#[inline(always)]
pub fn slot(row: usize) -> usize {
    (row & !63) | (row & 7) << 3 | (row & 63) >> 3
}

/// The bits of the first `rows` rows, from 1 on.
#[inline(always)]
pub fn first_rows(rows: usize) -> u64 {
    u64::MAX >> ROWS.saturating_sub(rows)
}

#[inline(always)]
pub fn each_row(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let row = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        row
    })
}

/// The rows whose code is in `low..=high`, which must not be all bytes.
#[inline(always)]
pub fn between<S: Simd>(simd: S, codes: &[u8; ROWS], low: u8, high: u8) -> u64 {
    // The range moves to the top of the signed bytes, so that one comparison finds it.
    let lift = 127u8.wrapping_sub(high);
    let under = low.wrapping_add(lift).wrapping_sub(1) as i8;
    let mut bits = 0;
    for (half, codes) in codes.as_chunks::<32>().0.iter().enumerate() {
        let lifted: i8x32<S> = (u8x32::simd_from(simd, *codes) + lift).bitcast();
        bits |= lifted.simd_gt(under).to_bitmask() << (32 * half);
    }
    bits
}

/// The rows whose code is in the bit set.
#[inline(always)]
pub fn among<S: Simd>(simd: S, codes: &[u8; ROWS], set: &[u8; 32]) -> u64 {
    let mut bits = 0;
    for (half, codes) in codes.as_chunks::<32>().0.iter().enumerate() {
        bits |= super::blend::members(simd, codes, set).simd_eq(1).to_bitmask() << (32 * half);
    }
    bits
}

/// Vector `k` has bit `k` of each byte, as 0 or as the factor of `FACTORS[k % 2]`.
#[inline(always)]
fn factors<S: Simd>(simd: S, bits: u64) -> [f32x8<S>; 8] {
    let bytes: u8x32<S> = u64x4::splat(simd, bits).bitcast();
    let lanes: u32x8<S> =
        bytes.swizzle_dyn_within_blocks(u8x32::from_fn(simd, |byte| byte as u8 / 4)).bitcast();
    let pairs = [lanes << 5, lanes << 3, lanes << 1, lanes << 7];
    let mut factors = [f32x8::splat(simd, 0.0); 8];
    for (step, factor) in factors.iter_mut().enumerate() {
        *factor = (pairs[step / 2] & FACTORS[step % 2].0).bitcast();
    }
    factors
}

#[inline(always)]
fn scaled<S: Simd>(simd: S, amount: f32) -> [f32x8<S>; 2] {
    [f32x8::splat(simd, amount) * FACTORS[0].1, f32x8::splat(simd, amount) * FACTORS[1].1]
}

/// Takes from `rows` the words that `values` reaches, and sums their values, times any weights.
#[inline(always)]
pub fn sum_where<S: Simd>(simd: S, rows: &mut &[Word], values: &[Floats], weights: Option<&[Floats]>) -> f32 {
    // Eight running sums would not stay in registers.
    let (mut sums, mut words) = ([f32x8::splat(simd, 0.0); 4], *rows);
    while let [word, rest @ ..] = words
        && let Some(values) = values.get(word.index as usize)
    {
        let factors = factors(simd, word.bits);
        let value = |step| match weights {
            Some(weights) => values.vector(simd, step) * weights[word.index as usize].vector(simd, step),
            None => values.vector(simd, step),
        };
        for (sum, step) in sums.iter_mut().zip([0, 1, 4, 5]) {
            *sum += factors[step + 2].mul_add(value(step + 2), factors[step] * value(step));
        }
        words = rest;
    }
    *rows = words;
    let [low, high] = [sums[0] + sums[2], sums[1] + sums[3]];
    let [a, b, c, d, e, f, g, h] = (low * FACTORS[0].1 + high * FACTORS[1].1).into();
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// Takes from `rows` the words that `values` reaches, and adds `amount` to their values.
#[inline(always)]
pub fn add_where<S: Simd>(simd: S, rows: &mut &[Word], amount: f32, values: &mut [Floats]) {
    let (amounts, mut words) = (scaled(simd, amount), *rows);
    while let [word, rest @ ..] = words
        && let Some(values) = values.get_mut(word.index as usize)
    {
        for (step, factor) in factors(simd, word.bits).into_iter().enumerate() {
            values.0.as_chunks_mut().0[step] =
                factor.mul_add(amounts[step % 2], values.vector(simd, step)).into();
        }
        words = rest;
    }
    *rows = words;
}

/// As [`add_where`] for each of `additions` in turn, whose rows list every word. Stores bound
/// that loop, and this one has fewer.
#[inline(always)]
pub fn add_together<S: Simd, const N: usize>(simd: S, additions: [(&[Word], f32); N], values: &mut [Floats]) {
    // `from_fn` is not always inlined, and what it calls then loses the instruction set.
    let (mut rows, mut amounts) = ([&[][..]; N], [scaled(simd, 0.0); N]);
    for at in 0..N {
        (rows[at], amounts[at]) = (&additions[at].0[..values.len()], scaled(simd, additions[at].1));
    }
    for (index, values) in values.iter_mut().enumerate() {
        let mut bits = [0; N];
        for at in 0..N {
            bits[at] = rows[at][index].bits;
        }
        for step in 0..8 {
            let mut sum = values.vector(simd, step);
            for at in 0..N {
                sum = factors(simd, bits[at])[step].mul_add(amounts[at][step % 2], sum);
            }
            values.0.as_chunks_mut().0[step] = sum.into();
        }
    }
}

/// For each row of a word, sums in order the amounts of the terms whose region holds it.
#[inline(always)]
pub fn sum_terms<S: Simd>(simd: S, regions: &[u64], (terms, amounts): (&[u32], &[f32])) -> Floats {
    let (mut sums, mut out) = ([f32x8::splat(simd, 0.0); 8], Floats::ZERO);
    for (&term, &amount) in terms.iter().zip(amounts) {
        let amounts = scaled(simd, amount);
        for (step, factor) in factors(simd, regions[term as usize]).into_iter().enumerate() {
            sums[step] = factor.mul_add(amounts[step % 2], sums[step]);
        }
    }
    out.0.as_chunks_mut().0.iter_mut().zip(sums).for_each(|(out, sum)| *out = sum.into());
    out
}

/// Divides `whole` into the rows that `marked` leaves out and those that it keeps, and counts the
/// latter. Empty words are left out if `compacts`.
#[inline(always)]
pub fn divide(
    whole: &[Word],
    [left, right]: &mut [Vec<Word>; 2],
    compacts: bool,
    mut marked: impl FnMut(Word) -> u64,
) -> u32 {
    left.resize(whole.len(), Word::default());
    right.resize(whole.len(), Word::default());
    let mut count = 0;
    for ((&word, left), right) in whole.iter().zip(left.iter_mut()).zip(right.iter_mut()) {
        let kept = word.bits & marked(word);
        (*left, *right) = (Word { bits: word.bits ^ kept, ..word }, Word { bits: kept, ..word });
        count += kept.count_ones();
    }
    for words in [left, right].into_iter().filter(|_| compacts) {
        let (all, mut end) = (&mut words[..], 0);
        for at in 0..all.len() {
            let word = all[at];
            all[end] = word;
            end += usize::from(word.bits != 0);
        }
        words.truncate(end);
    }
    count
}
