//! The planes that blends test: a block's values as byte ranks, and its levels as bits.

use std::collections::BTreeMap;

use crate::data::bins::rank_view;
use crate::data::{Csr, Dtype, Element, Features, Rows};
use crate::kernel::Simd;
use crate::kernel::blend::{Board, ROWS, STRIP, read_strip};
use crate::kernel::memory::prefetch_far;
use crate::kernel::rank::{Float, Ladder};
use crate::model::{Rule, Test};

/// Ranks leave room for a missing value at either end of a byte.
const CUTS_IN_A_BYTE: usize = 254;
/// The most that all the tables of [`Lookup`]s may take.
const MOST_LOOKUP_BYTES: usize = 32 << 20;

/// From this many columns on, rows that lie end to end are read a strip of columns at a time.
const WIDE: usize = 16;

/// Blends compare signed bytes, and one more step wraps a missing value to the bottom.
const OFFSETS: [u8; 3] = [129, 128, 0];
const MISSING_LOWEST: usize = 0;
const MISSING_HIGHEST: usize = 1;
const CODES: usize = 2;

/// Ranks of one feature among up to a byte's worth of its cuts.
struct Ranking {
    feature: usize,
    ladder: Ladder,
    /// The planes, where needed, with missing values lowest, highest, and as plain codes.
    planes: [Option<u32>; 3],
}

impl Ranking {
    /// Each plane, and what it adds to a rank.
    #[inline(always)]
    fn planes(&self) -> impl Iterator<Item = (usize, u8)> {
        self.planes.iter().zip(OFFSETS).filter_map(|(plane, offset)| Some(((*plane)? as usize, offset)))
    }

    #[inline(always)]
    fn write(&self, ranks: &[u8; ROWS], board: &mut Board) {
        for (plane, offset) in self.planes() {
            board.0[plane].0.iter_mut().zip(ranks).for_each(|(out, rank)| *out = rank.wrapping_add(offset));
        }
    }
}

/// The splits of a feature whose codes do not fit a byte.
#[derive(Default)]
struct Lookup {
    /// Stands for all higher codes too, and for a missing value.
    last_code: usize,
    splits: usize,
    /// For each eight splits: their plane, and each code's bit in each of them.
    tables: Vec<(u32, Vec<u8>)>,
}

pub struct Inputs {
    rankings: Vec<Ranking>,
    /// Each feature's first ranking, or a place past them all.
    first_rankings: Vec<u32>,
    lookups: BTreeMap<usize, Lookup>,
    pub planes: usize,
}

/// Each ranked feature's cuts.
pub struct Cuts(BTreeMap<usize, Vec<f64>>);

/// By ranking: the sparse row that last had its feature, and the sum of that row's entries for it.
type Latest = Vec<(usize, f64)>;

#[derive(Default)]
pub struct Scratch {
    latest: Latest,
    /// For a block's rows, where the table does not have them end to end.
    pub single: Vec<f32>,
    pub double: Vec<f64>,
}

impl Inputs {
    /// Its planes will be numbered from `planes` on. None if the rules name too many levels.
    pub fn new(rules: impl Iterator<Item = Rule>, planes: usize) -> Option<(Self, Cuts)> {
        let mut cuts = BTreeMap::<usize, Vec<f64>>::new();
        let mut by_level = BTreeMap::<usize, (usize, usize)>::new();
        for Rule { feature, test, .. } in rules {
            match test {
                Test::Threshold(cut) => cuts.entry(feature).or_default().push(cut + 0.0),
                Test::Levels(codes) => {
                    let (highest, splits) = by_level.entry(feature).or_default();
                    *highest = codes.last().map_or(*highest, |&last| (last as usize).max(*highest));
                    *splits += 1;
                }
            }
        }
        let (mut lookups, mut room) = (BTreeMap::new(), MOST_LOOKUP_BYTES);
        for (feature, (highest, splits)) in by_level {
            if highest < CUTS_IN_A_BYTE {
                let between_codes = (0..=highest).map(|code| code as f64 + 0.5);
                cuts.insert(feature, between_codes.collect()).is_none().then_some(())?;
            } else {
                room = room.checked_sub(highest.saturating_mul(splits.div_ceil(8)))?;
                lookups.insert(feature, Lookup { last_code: highest + 1, ..Lookup::default() });
            }
        }
        let (mut rankings, mut first_rankings) = (Vec::new(), Vec::new());
        for (&feature, cuts) in &mut cuts {
            cuts.sort_unstable_by(f64::total_cmp);
            cuts.dedup();
            first_rankings.resize(feature, u32::MAX);
            first_rankings.push(rankings.len() as u32);
            let ranking = |cuts| Ranking { feature, ladder: Ladder::new(cuts), planes: [None; 3] };
            rankings.extend(cuts.chunks(CUTS_IN_A_BYTE).map(ranking));
        }
        Some((Self { rankings, first_rankings, lookups, planes }, Cuts(cuts)))
    }

    /// How many times a block is passed over, to rank it and to look its levels up.
    pub fn passes(&self) -> [usize; 2] {
        [self.rankings.len(), self.lookups.values().map(|lookup| lookup.tables.len()).sum()]
    }

    /// The plane to test for a threshold, and the byte that rows above it exceed.
    pub fn for_threshold(
        &mut self,
        cuts: &Cuts,
        feature: usize,
        threshold: f64,
        missing_right: bool,
    ) -> (u32, i8) {
        let place = cuts.0[&feature].partition_point(|&cut| cut < threshold);
        let kind = if missing_right { MISSING_HIGHEST } else { MISSING_LOWEST };
        let cut = ((place % CUTS_IN_A_BYTE) as u8).wrapping_add(OFFSETS[kind]) as i8;
        (self.plane(feature, place / CUTS_IN_A_BYTE, kind), cut)
    }

    /// The plane to test for some levels, and the set of the bytes that rows with them have.
    pub fn for_levels(&mut self, feature: usize, codes: &[u32]) -> (u32, [u8; 32]) {
        let mut set = [0; 32];
        let mut admit = |byte: u32| set[byte as usize / 8] |= 1 << (byte % 8);
        let Some(Lookup { last_code, splits, tables }) = self.lookups.get_mut(&feature) else {
            codes.iter().copied().for_each(admit);
            return (self.plane(feature, 0, CODES), set);
        };
        if splits.is_multiple_of(8) {
            tables.push((self.planes as u32, vec![0; *last_code + 1]));
            self.planes += 1;
        }
        let ((plane, table), bit) = (&mut tables[*splits / 8], 1 << (*splits % 8));
        *splits += 1;
        codes.iter().for_each(|&code| table[code as usize] |= bit);
        (0..=u8::MAX).filter(|byte| byte & bit != 0).for_each(|byte| admit(byte.into()));
        (*plane, set)
    }

    fn plane(&mut self, feature: usize, ranking: usize, kind: usize) -> u32 {
        let ranking = self.first_rankings[feature] as usize + ranking;
        *self.rankings[ranking].planes[kind].get_or_insert_with(|| {
            self.planes += 1;
            self.planes as u32 - 1
        })
    }

    #[inline(always)]
    pub fn write<S: Simd>(
        &self,
        simd: S,
        features: &Features,
        rows: &Rows,
        board: &mut Board,
        scratch: &mut Scratch,
    ) {
        if let Some(sparse) = features.sparse() {
            self.rank_sparse(sparse, rows, board, &mut scratch.latest);
        }
        let is_wide =
            features.lies_by_row() && features.count() >= WIDE && 4 * self.rankings.len() >= features.count();
        match is_wide.then(|| features.dense(0)).flatten().map(|view| view.dtype()) {
            Some(Dtype::F32) => {
                self.rank_wide(simd, features.row_major(rows, &mut scratch.single), features.count(), board)
            }
            Some(Dtype::F64) => {
                self.rank_wide(simd, features.row_major(rows, &mut scratch.double), features.count(), board)
            }
            // A sparse table's categorical features are dense.
            _ if features.sparse().is_none() || features.has_recoded() => {
                let mut ranks = [0; ROWS];
                for ranking in &self.rankings {
                    let Some(view) = features.dense(ranking.feature) else { continue };
                    rank_view(simd, view, rows, &ranking.ladder, u8::MAX, &mut ranks);
                    ranking.write(&ranks, board);
                }
            }
            _ => {}
        }
        self.look_up(features, rows, board);
    }

    /// For long rows that lie end to end. The next block's are fetched meanwhile, in their order.
    #[inline(always)]
    fn rank_wide<S: Simd, F: Float + Element>(&self, simd: S, values: &[F], width: usize, board: &mut Board) {
        let (mut columns, mut ranks, mut held) = ([[F::default(); ROWS]; STRIP], [0; ROWS], 0..0);
        let mut lines =
            (0..size_of_val(values)).step_by(64).map(|at| values.as_ptr_range().end.wrapping_byte_add(at));
        let lines_each = (size_of_val(values) / 64).div_ceil(self.rankings.len());
        for ranking in &self.rankings {
            lines.by_ref().take(lines_each).for_each(prefetch_far);
            if !held.contains(&ranking.feature) {
                let first = ranking.feature.min(width - STRIP);
                read_strip(simd, values, width, first, &mut columns);
                held = first..first + STRIP;
            }
            let column =
                &columns[ranking.feature - held.start][..(values.len() / width).next_multiple_of(32)];
            ranking.ladder.rank(simd, column, u8::MAX, &mut ranks);
            ranking.write(&ranks, board);
        }
    }

    /// Whether it can read these features: only dense ones are looked up.
    pub fn suits(&self, features: &Features) -> bool {
        self.lookups.keys().all(|&feature| features.dense(feature).is_some())
    }

    fn rank_sparse(&self, sparse: &Csr, rows: &Rows, board: &mut Board, latest: &mut Latest) {
        for ranking in &self.rankings {
            let zero = ranking.ladder.rank_one(0.0, u8::MAX);
            ranking.planes().for_each(|(plane, offset)| board.0[plane].0.fill(zero.wrapping_add(offset)));
        }
        latest.resize(self.rankings.len(), (usize::MAX, 0.0));
        for (place, row) in rows.iter().enumerate() {
            sparse.visit(
                row,
                #[inline(always)]
                |feature, value| {
                    let first = self.first_rankings.get(feature).map_or(usize::MAX, |&first| first as usize);
                    let Some((seen_in, sum)) = latest.get_mut(first) else { return };
                    (*seen_in, *sum) = (row, if *seen_in == row { *sum + value } else { value });
                    for ranking in
                        self.rankings[first..].iter().take_while(|ranking| ranking.feature == feature)
                    {
                        let rank = ranking.ladder.rank_one(*sum, u8::MAX);
                        ranking
                            .planes()
                            .for_each(|(plane, offset)| board.0[plane].0[place] = rank.wrapping_add(offset));
                    }
                },
            );
        }
    }

    fn look_up(&self, features: &Features, rows: &Rows, board: &mut Board) {
        for (&feature, Lookup { last_code, tables, .. }) in &self.lookups {
            let mut values = [0f64; ROWS];
            features.dense(feature).expect("it suits").read(rows, &mut values);
            let codes = values
                .map(|value| if value.is_nan() { *last_code } else { (value as usize).min(*last_code) });
            for (plane, table) in tables {
                let bytes = board.0[*plane as usize].0.iter_mut();
                bytes.zip(&codes[..rows.len()]).for_each(|(byte, &code)| *byte = table[code]);
            }
        }
    }
}
