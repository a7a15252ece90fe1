//! Answers every rule of a set of regions for up to 64 rows, as bitmaps.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::Regions;
use crate::data::{Features, Rows};
use crate::dispatch;
use crate::kernel::bitmap::{ROWS, among};
use crate::kernel::shapley::{LANES, Lanes, above};
use crate::model::{Rule, Test};

/// The byte that stands for a missing value and for every higher code.
const OTHER_CODE: u8 = u8::MAX;

pub struct Question {
    pub slot: u32,
    missing_right: bool,
    kind: Kind,
}

enum Kind {
    Above(f64),
    /// The bit set of the codes that go the other way than missing values.
    LowCodes(Box<[u8; 32]>),
    /// Those codes in order.
    Codes(Box<[u32]>),
}

impl Question {
    pub fn new(slot: u32, Rule { test, missing_right, .. }: Rule) -> Self {
        let kind = match test {
            Test::Threshold(threshold) => Kind::Above(threshold),
            Test::Levels(codes) if codes.last() < Some(&OTHER_CODE.into()) => {
                let mut set = Box::new([0; 32]);
                codes.iter().for_each(|&code| set[code as usize / 8] |= 1 << (code % 8));
                Kind::LowCodes(set)
            }
            Test::Levels(codes) => Kind::Codes(codes.into()),
        };
        Self { slot, missing_right, kind }
    }
}

/// A worker's memory for one block of rows.
#[derive(Default)]
pub struct Marks {
    /// Each slot's values.
    values: Vec<Lanes>,
    /// For each slot, its place in `codes` once a rule has needed them.
    coded: Vec<Option<u32>>,
    codes: Vec<[u8; ROWS]>,
    /// For each rule, the rows that go right. Bits past the last row are arbitrary.
    pub right: Vec<u64>,
}

impl Marks {
    /// `columns` says where each slot's feature is in `features`, and rules on the slots that
    /// have none are left unanswered. A sparse table must have every feature in its usual place.
    pub fn answer(
        &mut self,
        regions: &Regions,
        features: &Features,
        columns: &[Option<usize>],
        rows: Range<usize>,
    ) {
        let groups = rows.len().div_ceil(LANES);
        self.read(regions, features, columns, rows);
        self.right.resize(regions.questions.len(), 0);
        self.codes.clear();
        self.coded.clear();
        self.coded.resize(columns.len(), None);
        dispatch!(simd => for (question, right) in regions.questions.iter().zip(&mut self.right) {
            let slot = question.slot as usize;
            if columns[slot].is_none() {
                continue;
            }
            let lanes = &self.values[slot * groups..][..groups];
            let (values, flip) = (bytemuck::cast_slice::<_, f64>(lanes), u64::from(question.missing_right).wrapping_neg());
            *right = match &question.kind {
                Kind::Above(threshold) => above(simd, lanes, *threshold, question.missing_right),
                Kind::LowCodes(set) => {
                    let place = *self.coded[slot].get_or_insert_with(|| {
                        let mut codes = [OTHER_CODE; ROWS];
                        codes.iter_mut().zip(values).for_each(|(code, value)| *code = value.min(OTHER_CODE.into()) as u8);
                        self.codes.push(codes);
                        self.codes.len() as u32 - 1
                    });
                    among(simd, &self.codes[place as usize], set) ^ flip
                }
                Kind::Codes(codes) => {
                    let is_named = |value: f64| !value.is_nan() && codes.binary_search(&(value as u32)).is_ok();
                    values.iter().rfold(0, |bits, &value| bits << 1 | u64::from(is_named(value))) ^ flip
                }
            };
        });
    }

    fn read(
        &mut self,
        regions: &Regions,
        features: &Features,
        columns: &[Option<usize>],
        rows: Range<usize>,
    ) {
        let lanes = rows.len().next_multiple_of(LANES);
        if features.sparse().is_some() {
            self.values.clear();
        }
        self.values.resize(columns.len() * lanes / LANES, Lanes::ZERO);
        let values: &mut [f64] = cast_slice_mut(&mut self.values);
        if let Some(sparse) = features.sparse() {
            for (lane, row) in rows.clone().enumerate() {
                sparse.visit(row, |feature, value| {
                    if let Some(&slot) = regions.slots.get(&feature) {
                        values[slot as usize * lanes + lane] += value;
                    }
                });
            }
        }
        for (column, out) in columns.iter().zip(values.chunks_exact_mut(lanes)) {
            if let Some(view) = column.and_then(|column| features.dense(column)) {
                view.read(&Rows::Range(rows.clone()), out);
            }
        }
    }
}
