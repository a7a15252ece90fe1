//! Each kernel against a naive twin, on every instruction set and at awkward lengths.

mod abreast;
mod bitmap;
mod blend;
mod cells;
mod crew;
mod fill;
mod keys;
mod levels;
mod logit;
mod math;
mod memory;
mod order;
mod pairwise;
mod partition;
mod rank;
mod scan;
mod scores;
mod shapley;
mod tile;
mod walk;

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::cells::{COUNT, Cell, Prefixes, SUMS, WEIGHT};
use super::on_each_instruction_set;
use crate::dispatch;
use crate::rng::{Purpose, Rng};

const LENGTHS: [usize; 16] = [1, 2, 3, 7, 8, 9, 31, 32, 33, 64, 127, 128, 129, 255, 1025, 9001];

/// A test that can match its twin only to rounding returns its results, which must then be the
/// same on every instruction set.
fn for_each_of<R: PartialEq>(lengths: &[usize], test: impl Fn(usize, &mut Rng) -> R) {
    for &len in lengths {
        let [best, baseline] =
            on_each_instruction_set(|| test(len, &mut Rng::new(1, Purpose::Features, len)));
        assert!(best == baseline, "the instruction sets differ at length {len}");
    }
}

fn for_each_length<R: PartialEq>(test: impl Fn(usize, &mut Rng) -> R) {
    for_each_of(&LENGTHS, test);
}

fn draws(rng: &mut Rng, len: usize, bound: usize) -> Vec<u32> {
    (0..len).map(|_| rng.below(bound) as u32).collect()
}

/// Small whole numbers, so that every order of adding gives the same sum.
fn wholes(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| rng.below(13) as f64 - 6.0).collect()
}

fn reals(rng: &mut Rng, len: usize) -> Vec<f64> {
    (0..len).map(|_| 2.0 * rng.unit() - 1.0).collect()
}

/// Distinct rows under `2 * len`, ascending.
fn some_rows(rng: &mut Rng, len: usize) -> Vec<u32> {
    (0..len).map(|row| (2 * row + rng.below(2)) as u32).collect()
}

fn row_cells(rng: &mut Rng, len: usize, count_bits: u32) -> Vec<Cell> {
    (0..len)
        .map(|_| Cell::new(rng.below(2001) as i64 - 1000, 1 + rng.below(3) as i64, 1, count_bits))
        .collect()
}

fn total_where(cells: &[Cell], count_bits: u32, keep: impl Fn(usize) -> bool) -> [f64; 3] {
    let kept: Vec<Cell> = (0..cells.len()).filter(|&row| keep(row)).map(|row| cells[row]).collect();
    Cell::sum(&kept).totals(count_bits)
}

fn at(prefixes: &Prefixes, cut: usize) -> [f64; 3] {
    [COUNT, WEIGHT, SUMS].map(|lane| prefixes.lane(lane)[cut])
}

#[track_caller]
fn assert_close(found: f64, naive: f64, tolerance: f64) {
    assert!((found - naive).abs() <= tolerance * naive.abs().max(1.0), "{found} should be {naive}");
}

fn panics<R>(call: impl FnOnce() -> R) -> bool {
    catch_unwind(AssertUnwindSafe(call)).is_err()
}
