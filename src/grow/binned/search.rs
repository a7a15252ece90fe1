//! Turns one group's cells into running sums, and finds a node's best split among them.

use std::ops::Range;

use crate::data::bins::Bins;
use crate::data::groups::{Group, Inferred};
use crate::dispatch;
use crate::grow::categories::{LevelSums, Subsets};
use crate::grow::evidence::Evidence;
use crate::grow::{Cut, Division};
use crate::kernel::Simd;
use crate::kernel::cells::{COUNT, Cell, Prefixes, SUMS, WEIGHT};
use crate::kernel::scan::{Best, Least, NO_SCORE, scan};
use crate::kernel::scores::{Newton, Order, Regularized};
use crate::kernel::sieve::sieved_scan;
use crate::rng::{Purpose, Rng};

/// Count, hessian and gradient, as integers.
pub type Totals = [f64; 3];

/// Works out the cells that filling leaves to be inferred, and returns the node's total.
#[inline(always)]
pub fn complete(group: &Group, cells: &mut [Cell]) -> Cell {
    let Inferred { total, spread, usual } = &group.inferred;
    let total = Cell::sum(&cells[total.clone()]);
    for &[from, to] in spread {
        let part = cells[from as usize];
        cells[to as usize] += part;
    }
    for &[place, cell] in usual {
        let mut rest = total;
        rest -= Cell::sum(&cells[group.cells_of(place as usize)]);
        cells[cell as usize] += rest;
    }
    total
}

/// A node's running sums, and any parent's that are to become its sibling's.
pub type Outputs<'a> = (&'a mut Prefixes, Option<&'a mut Prefixes>);

/// Sets the outputs to each column's running sums, clears `cells`, and returns the node's totals.
///
/// Taking the total from each column's last cell restarts the sum, so one pass serves all
/// columns. That cell's own sums become zero, which no scan accepts.
pub fn accumulate(group: &Group, cells: &mut [Cell], count_bits: u32, (out, parent): Outputs) -> Totals {
    dispatch!(simd => {
        let total = complete(group, cells);
        group.starts[1..].iter().for_each(|end| cells[end - 1] -= total);
        let (scanned, others) = cells.split_at_mut(group.scanned_cells());
        others.fill(Cell::default());
        match parent {
            Some(parent) => out.accumulate_within(simd, scanned, count_bits, parent),
            None => out.accumulate(simd, scanned, count_bits),
        }
        total.totals(count_bits)
    })
}

pub struct Choice {
    pub gain: f64,
    pub cut: Cut,
    pub left: Totals,
    /// The lower wins a tie, however columns are grouped.
    turn: u64,
}

impl Choice {
    /// Keeps the better.
    pub fn offer(self, best: &mut Option<Self>) {
        if best
            .as_ref()
            .is_none_or(|best| self.gain > best.gain || (self.gain == best.gain && self.turn < best.turn))
        {
            *best = Some(self);
        }
    }
}

/// The node being searched.
pub struct Question<'a> {
    pub bins: &'a Bins,
    pub total: Totals,
    /// If set, any allowed cut will do, and ties go by this seed rather than to the first column.
    pub lot: Option<u64>,
    /// Its order has the node's bounds but no sign.
    pub penalties: Regularized,
    pub monotonic: &'a [i8],
    pub min_gain: f64,
    /// The share of the training rows that the tree was given.
    pub sampled: f64,
    pub least: Least,
    /// By column; None for all.
    pub allowed: Option<&'a [bool]>,
    pub evidence: &'a [Option<Box<Evidence>>],
    /// The sum of the squared, centred gradients, if any column is tested.
    pub squares: f64,
}

#[derive(Default)]
pub struct Searcher {
    missing_left: Prefixes,
    subsets: Subsets,
}

impl Question<'_> {
    /// The score of not splitting.
    fn floor(&self) -> f64 {
        self.penalties.node(self.total[WEIGHT], self.total[SUMS]).1
    }

    /// A gain must be more than rounding.
    fn to_beat(&self) -> f64 {
        if self.lot.is_some() {
            NO_SCORE
        } else {
            self.floor() + self.min_gain.max(self.floor().abs() * 1e-13)
        }
    }

    fn choice(&self, score: f64, cut: Cut, left: Totals) -> Choice {
        let turn =
            self.lot.map_or(cut.feature as u64, |lot| Rng::new(lot, Purpose::Features, cut.feature).bits());
        Choice { gain: score - self.floor(), cut, left, turn }
    }

    fn sign(&self, column: usize) -> f64 {
        self.monotonic.get(self.bins.edges[column].feature).map_or(0.0, |&sign| sign.into())
    }

    #[inline(always)]
    fn scan<S: Simd>(&self, simd: S, sign: f64, prefixes: &Prefixes, cuts: Range<usize>) -> Option<Best> {
        let Regularized { l1, l2, order } = self.penalties;
        if l1 == 0.0 && self.monotonic.is_empty() {
            sieved_scan(simd, Newton { l2 }, prefixes, cuts, &self.total, self.least, self.to_beat())
        } else {
            scan::<_, false>(
                simd,
                Regularized { l1, l2, order: Order { sign, ..order } },
                prefixes,
                cuts,
                &self.total,
                self.least,
                self.to_beat(),
            )
        }
    }

    fn threshold(
        &self,
        column: usize,
        bin: usize,
        missing_right: Option<bool>,
        prefixes: &Prefixes,
        best: Best,
    ) -> Choice {
        let edges = &self.bins.edges[column];
        let division = Division::Threshold(edges.cuts.get(bin).copied().unwrap_or(f64::INFINITY));
        let left = [COUNT, WEIGHT, SUMS].map(|lane| prefixes.lane(lane)[best.cut]);
        self.choice(best.score, Cut { feature: edges.feature, division, missing_right }, left)
    }
}

impl Searcher {
    pub fn search(&mut self, node: &Question, group: &Group, prefixes: &Prefixes) -> Option<Choice> {
        let mut best = None;
        let counts = prefixes.lane(COUNT);
        let has_missing = |place: usize| counts[group.starts[place + 1] - 2] < node.total[COUNT];
        let allowed = |place: &usize| node.allowed.is_none_or(|allowed| allowed[group.columns[*place]]);
        // Neighbouring numeric columns under the same constraint are scanned as one run of cuts.
        let run_sign = |place: usize| {
            Some(group.columns[place])
                .filter(|&column| allowed(&place) && !node.bins.edges[column].by_level)
                .map(|column| node.sign(column))
        };
        dispatch!(simd => {
            let (mut place, mut has_levels) = (0, false);
            while place < group.columns.len() {
                let (start, sign) = (place, run_sign(place));
                place += 1;
                let Some(sign) = sign else {
                    has_levels |= allowed(&start);
                    continue;
                };
                place += (place..group.columns.len()).take_while(|&next| node.lot.is_none() && run_sign(next) == Some(sign)).count();
                if let Some(found) = node.scan(simd, sign, prefixes, group.starts[start]..group.starts[place]) {
                    let place = group.starts.partition_point(|&start| start <= found.cut) - 1;
                    let bin = found.cut - group.starts[place];
                    node.threshold(group.columns[place], bin, has_missing(place).then_some(true), prefixes, found).offer(&mut best);
                }
                for place in (start..place).filter(|&place| has_missing(place)) {
                    let bins = group.cells_of(place).start..group.cells_of(place).end - 1;
                    self.missing_left.set_missing_left(prefixes, bins.clone(), &node.total);
                    if let Some(found) = node.scan(simd, sign, &self.missing_left, 0..bins.len()) {
                        node.threshold(group.columns[place], found.cut, Some(false), &self.missing_left, found).offer(&mut best);
                    }
                }
            }
            // Levels come last, as most need not be ordered once there is a score to beat.
            for (place, &column) in group.columns.iter().enumerate().take_while(|_| has_levels) {
                if node.bins.edges[column].by_level && allowed(&place) {
                    self.search_levels(simd, node, column, prefixes, group.cells_of(place), &mut best);
                }
            }
        });
        best
    }

    #[inline(always)]
    fn search_levels<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        column: usize,
        prefixes: &Prefixes,
        cells: Range<usize>,
        best: &mut Option<Choice>,
    ) {
        let (edges, Some(evidence)) = (&node.bins.edges[column], &node.evidence[column]) else { return };

        let sums = LevelSums {
            prefixes,
            cells,
            total: &node.total,
            evidence,
            codes: None,
            sampled: node.sampled,
            squares: node.squares,
            ceiling: node.total[SUMS] * node.total[SUMS] / node.total[WEIGHT],
        };
        // A tie may still win by its turn.
        let floor = node.floor();
        let rival = |best: &Choice| floor + best.gain - 1e-12 * (floor.abs() + best.gain.abs());
        let outcome = self.subsets.search(
            simd,
            &sums,
            (floor, best.iter().map(rival).fold(node.to_beat(), f64::max)),
            #[inline(always)]
            |simd, sorted, cuts| node.scan(simd, 0.0, sorted, 0..cuts),
        );
        if let (_, Some(subset)) = outcome {
            let (score, left) = (subset.score, [COUNT, WEIGHT, SUMS].map(|lane| subset.left[lane]));
            node.choice(score, subset.into_cut(edges.feature, |bin| bin, edges.missing_bin() as u32), left)
                .offer(best);
        }
    }
}
