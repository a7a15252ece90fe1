//! Predicts small trees a block of rows at a time, on byte ranks among their thresholds.

use std::collections::BTreeMap;

use super::{Child, Model, Output, Rule, Test, Tree};
use crate::data::bins::rank_view;
use crate::data::{Features, Rows};
use crate::exec::PerWorker;
use crate::kernel::Simd;
use crate::kernel::blend::{Blend, Board, LEAVES, Other, ROWS, add_leaves};
use crate::kernel::rank::Ladder;
use crate::{Exec, Result, dispatch};

/// A block costs the same however few rows it has, so smaller batches are walked.
pub const WORTHWHILE_ROWS: usize = 24;
/// Ranks leave room for a missing value at either end of a byte.
const CUTS_IN_A_BYTE: usize = 254;
/// Trees whose leaves are added in one pass.
const BATCH: usize = 4;
/// Planes for the batch's results, then for a tree's partial ones, then for ranks.
const PARTIALS: usize = BATCH;

/// Ranks of one feature among up to a byte's worth of its cuts.
struct Ranking {
    feature: usize,
    ladder: Ladder,
    /// The planes, where needed, with missing values lowest, highest, and as plain codes.
    planes: [Option<u32>; 3],
}

const MISSING_LOWEST: usize = 0;
const MISSING_HIGHEST: usize = 1;
const CODES: usize = 2;

/// A split by level: marks the rows whose code is in the set.
struct Membership {
    codes: u32,
    set: [u8; 32],
    out: u32,
}

struct Program {
    memberships: Vec<Membership>,
    blends: Vec<Blend>,
    /// Where the leaves' first values start, and how far apart each further set is.
    values: (usize, usize),
}

pub struct Shallow {
    rankings: Vec<Ranking>,
    /// For each turn at the outputs, its trees in order.
    turns: Vec<Vec<Program>>,
    values: Vec<f64>,
    width: usize,
    planes: usize,
}

struct Compiler {
    shallow: Shallow,
    /// Each feature's cuts and its first ranking.
    cuts: BTreeMap<usize, (Vec<f64>, usize)>,
    first_mark: usize,
}

impl Shallow {
    /// None if a tree has too many leaves or a split names too high a level.
    pub fn new(model: &Model) -> Option<Self> {
        let most_splits =
            model.trees.iter().map(|tree| tree.splits().len()).max().filter(|&most| most < LEAVES)?;
        let mut cuts = BTreeMap::<usize, (Vec<f64>, usize)>::new();
        let mut highest_codes = BTreeMap::<usize, u32>::new();
        for splits in model.trees.iter().map(|tree| tree.splits()) {
            for Rule { feature, test, .. } in (0..splits.len()).map(|split| splits.rule(split)) {
                match test {
                    Test::Threshold(cut) => cuts.entry(feature).or_default().0.push(cut + 0.0),
                    Test::Levels(codes) => {
                        let highest = highest_codes.entry(feature).or_default();
                        *highest = codes.last().map_or(*highest, |&last| last.max(*highest));
                    }
                }
            }
        }
        for (feature, highest) in highest_codes {
            let between_codes = ((highest as usize) < CUTS_IN_A_BYTE)
                .then(|| (0..=highest).map(|code| f64::from(code) + 0.5))?;
            cuts.insert(feature, (between_codes.collect(), 0)).is_none().then_some(())?;
        }
        let mut rankings = Vec::new();
        for (&feature, (cuts, first)) in &mut cuts {
            cuts.sort_unstable_by(f64::total_cmp);
            cuts.dedup();
            *first = rankings.len();
            rankings.extend(cuts.chunks(CUTS_IN_A_BYTE).map(|cuts| Ranking {
                feature,
                ladder: Ladder::new(cuts),
                planes: [None; 3],
            }));
        }
        let width = model.trees[0].width();
        let turns = (0..model.baseline.len() / width).map(|_| Vec::new()).collect();
        let first_mark = PARTIALS + most_splits / 2 + 1;
        let shallow = Self { rankings, turns, values: Vec::new(), width, planes: first_mark + most_splits };
        let mut compiler = Compiler { shallow, cuts, first_mark };
        model.trees.iter().enumerate().for_each(|(index, tree)| compiler.add(index, tree));
        let mut shallow = compiler.shallow;
        shallow.values.extend([0.0; LEAVES]);
        Some(shallow)
    }

    pub(super) fn predict(
        &self,
        baseline: &[f64],
        features: &Features,
        output: Output,
        exec: &Exec,
    ) -> Result<()> {
        let blocks = features.rows().div_ceil(ROWS);
        let task_rows = ROWS * blocks.div_ceil(8 * exec.threads()).min(16);
        let scratch = PerWorker::new(exec);
        let make = || (Board::new(self.planes), vec![0.0; ROWS * baseline.len()]);
        let predict_task = |(task, out): (usize, &mut [f64]), worker| {
            scratch.with(worker, make, |(board, raw)| {
                for (block, out) in out.chunks_mut(ROWS * output.width).enumerate() {
                    exec.check()?;
                    let (first, count) = (task * task_rows + block * ROWS, out.len() / output.width);
                    let raw = &mut raw[..count * baseline.len()];
                    dispatch!(simd => {
                        self.rank(simd, features, &Rows::Range(first..first + count), board);
                        self.sum(simd, baseline, board, raw);
                    });
                    (output.finish)(raw, out);
                }
                Ok(())
            })
        };
        let tasks = output.values.chunks_mut(task_rows * output.width).enumerate();
        exec.map_if(blocks > 2, tasks, predict_task).into_iter().collect()
    }

    #[inline(always)]
    fn rank<S: Simd>(&self, simd: S, features: &Features, rows: &Rows, board: &mut Board) {
        let mut ranks = [0; ROWS];
        for ranking in &self.rankings {
            let view = features.dense(ranking.feature).expect("a dense table");
            rank_view(simd, view, rows, &ranking.ladder, u8::MAX, &mut ranks);
            // Blends compare signed bytes, and one more step wraps a missing value to the bottom.
            for (plane, offset) in ranking.planes.into_iter().zip([129, 128, 0]) {
                if let Some(plane) = plane {
                    board.0[plane as usize]
                        .0
                        .iter_mut()
                        .zip(ranks)
                        .for_each(|(out, rank)| *out = rank.wrapping_add(offset));
                }
            }
        }
    }

    #[inline(always)]
    fn sum<S: Simd>(&self, simd: S, baseline: &[f64], board: &mut Board, raw: &mut [f64]) {
        let count = (raw.len() / baseline.len()).next_multiple_of(8);
        let mut totals = vec![0.0; ROWS * self.width];
        for (turn, programs) in self.turns.iter().enumerate() {
            for (totals, &start) in totals.chunks_exact_mut(ROWS).zip(&baseline[turn * self.width..]) {
                totals.fill(start);
            }
            for batch in programs.chunks(BATCH) {
                for (result, program) in batch.iter().enumerate() {
                    for Membership { codes, set, out } in &program.memberships {
                        board.mark_members(simd, *codes as usize, set, *out as usize);
                    }
                    board.run(simd, &program.blends, result);
                }
                for (lane, totals) in totals.chunks_exact_mut(ROWS).enumerate() {
                    let leaves = |tree: usize| &board.0[tree];
                    let values = |tree: usize| {
                        let (start, apart) = batch[tree].values;
                        self.values[start + lane * apart..].first_chunk().expect("padded")
                    };
                    if batch.len() == BATCH {
                        add_leaves::<BATCH>(
                            std::array::from_fn(leaves),
                            std::array::from_fn(values),
                            &mut totals[..count],
                        );
                    } else {
                        (0..batch.len()).for_each(|tree| {
                            add_leaves([leaves(tree)], [values(tree)], &mut totals[..count])
                        });
                    }
                }
            }
            for (lane, totals) in totals.chunks_exact(ROWS).enumerate() {
                raw.chunks_exact_mut(baseline.len())
                    .zip(totals)
                    .for_each(|(row, &total)| row[turn * self.width + lane] = total);
            }
        }
    }
}

impl Compiler {
    fn add(&mut self, index: usize, tree: &Tree) {
        let turn = index % self.shallow.turns.len();

        let mut program =
            Program { memberships: Vec::new(), blends: Vec::new(), values: (self.shallow.values.len(), 0) };
        let mut records = Vec::new();
        self.compile(tree, tree.splits().root(), PARTIALS as u16, &mut program, &mut records);
        program.values.1 = records.len();
        for lane in 0..tree.width() {
            self.shallow.values.extend(records.iter().map(|&record| tree.values(record)[lane]));
        }
        self.shallow.turns[turn].push(program);
    }

    /// Returns a leaf's number, or None once a split's result will be the latest. The result
    /// before it is set aside in plane `aside`, and later planes are unused.
    fn compile(
        &mut self,
        tree: &Tree,
        node: Child,
        aside: u16,
        program: &mut Program,
        records: &mut Vec<usize>,
    ) -> Option<u8> {
        let split = match node {
            Child::Split(split) => split,
            Child::Leaf(record) => {
                records.push(record);
                return Some((records.len() - 1) as u8);
            }
        };
        let [left, right] = tree.splits().children(split);
        let left = self.compile(tree, left, aside, program, records);
        let right = self.compile(tree, right, aside + u16::from(left.is_none()), program, records);
        let (other, is_left) = match (left, right) {
            (Some(left), Some(right)) => (Other::Fresh(aside, [left, right]), false),
            (None, Some(right)) => (Other::Leaf(right), false),
            (Some(left), None) => (Other::Leaf(left), true),
            (None, None) => (Other::Plane(aside + 1), true),
        };
        let Rule { feature, test, missing_right } = tree.splits().rule(split);
        let (cuts, first_ranking) = &self.cuts[&feature];
        let blend = match test {
            Test::Threshold(threshold) => {
                let place = cuts.partition_point(|&cut| cut < threshold);
                let (kind, offset) =
                    if missing_right { (MISSING_HIGHEST, 128) } else { (MISSING_LOWEST, 129) };
                let cut = ((place % CUTS_IN_A_BYTE) as u8).wrapping_add(offset) as i8;
                Blend {
                    test: self.plane(first_ranking + place / CUTS_IN_A_BYTE, kind),
                    cut,
                    flipped: is_left,
                    other,
                }
            }
            Test::Levels(codes) => {
                let mut set = [0; 32];
                codes.iter().for_each(|&code| set[code as usize / 8] |= 1 << (code % 8));
                let out = (self.first_mark + program.memberships.len()) as u32;
                program.memberships.push(Membership { codes: self.plane(*first_ranking, CODES), set, out });
                Blend { test: out, cut: 0, flipped: is_left != missing_right, other }
            }
        };
        program.blends.push(blend);
        None
    }

    fn plane(&mut self, ranking: usize, kind: usize) -> u32 {
        let Shallow { rankings, planes, .. } = &mut self.shallow;
        *rankings[ranking].planes[kind].get_or_insert_with(|| {
            *planes += 1;
            *planes as u32 - 1
        })
    }
}
