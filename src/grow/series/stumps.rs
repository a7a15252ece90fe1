//! Stumps for any number of classes, in one pass along each column's ladders.
//!
//! A side's Gini impurity needs only the sum of its classes' squared weights, and moving rows of
//! one class across the cut changes one term. So a cut costs the same however many classes there are.

use crate::data::{Labels, Target};
use crate::exec::PerWorker;
use crate::grow::deep::ladder::{Ladder, Ladders, Numbering};
use crate::grow::deep::{Ground, Task, Thresholds, share};
use crate::grow::{Cut, Division};
use crate::kernel::math::{scale_under, sum};
use crate::kernel::order::counts_to_starts;
use crate::model::{Child, Leaves, Splits, Support, Tree};
use crate::rng::Rng;
use crate::{Exec, Result, room};

/// The total weight has this many bits. Sums of squares are exact, and only their top half is scored.
const WEIGHT_BITS: u32 = 62;
/// A gain must be this share of the total weight, to stand clear of what that drops.
const CLEAR: f64 = 1e-6;
/// Less than this, in rungs, is not worth sharing among threads.
const PARALLEL_EFFORT: usize = 1 << 14;

pub struct Stumps {
    /// The rows by class, and where each class ends among them.
    by_class: Vec<u32>,
    ends: Vec<u32>,
    /// The longest to climb come first.
    flights: Vec<Flight>,
    /// In the order of `by_class`.
    weights: Vec<u64>,
    running: PerWorker<Vec<u64>>,
}

/// A ladder whose rows are places in `by_class`.
struct Flight {
    feature: usize,
    descends: bool,
    missing_right: Option<bool>,
    places: Vec<u32>,
    steps: Vec<Step>,
}

/// Neighbouring rungs of one value and class.
#[derive(Clone, Copy)]
struct Step {
    rungs: u16,
    /// Twice the class, plus one if a cut may follow.
    class_and_cut: u16,
}

/// Each class's weight, and the sums of those and of their squares.
struct Totals {
    classes: Vec<u64>,
    weight: u64,
    squares: u128,
}

impl Flight {
    fn new(feature: usize, ladder: Ladder, classes: &[u16], allows: impl Fn(usize) -> bool) -> Self {
        let (mut steps, mut count, mut start) =
            (vec![Step { rungs: 0, class_and_cut: 0 }; ladder.rungs.len()], 0, 0);
        for (at, rung) in ladder.rungs.iter().enumerate() {
            let next = ladder.rungs.get(at + 1).unwrap_or(rung);
            let (class, ends_value) = (classes[rung.0 as usize], ladder.ends_value(at));
            let (rungs, has_cut) = ((at + 1 - start) as u16, ends_value & allows(at + 1));
            steps[count] = Step { rungs, class_and_cut: class << 1 | u16::from(has_cut) };
            let ends = ends_value | (class != classes[next.0 as usize]) | (rungs == u16::MAX);
            (count, start) =
                (count + usize::from(ends), std::hint::select_unpredictable(ends, at + 1, start));
        }
        steps.truncate(count);
        steps.shrink_to_fit();
        let Ladder { rungs, descends, missing_right } = ladder;
        Self { feature, descends, missing_right, places: rungs.iter().map(|rung| rung.0).collect(), steps }
    }

    fn effort(&self) -> usize {
        16 + self.places.len() + 4 * self.steps.len()
    }

    /// The best cut's squared class weights over its sides' weights, and how many rungs come before it.
    fn climb(&self, weights: &[u64], totals: &Totals, running: &mut Vec<u64>) -> (f64, usize) {
        let mut so_far = 0;
        running.clear();
        running.push(0);
        running.extend(self.places.iter().map(|&place| {
            so_far += weights[place as usize];
            so_far
        }));
        let mut classes: Vec<[u64; 2]> = totals.classes.iter().map(|&total| [0, total]).collect();
        let (mut squares, mut rungs, mut before, mut best) = ([0, totals.squares], 0, 0, (0.0, 0));
        for step in &self.steps {
            rungs += usize::from(step.rungs);
            let (side, [near, far]) = (running[rungs], &mut classes[usize::from(step.class_and_cut >> 1)]);
            let moved = side - std::mem::replace(&mut before, side);
            squares[0] += u128::from(moved) * u128::from(2 * *near + moved);
            squares[1] -= u128::from(moved) * u128::from(2 * *far - moved);
            (*near, *far) = (*near + moved, *far - moved);
            let [near, far] = [side, totals.weight - side].map(|weight| weight as i64 as f64);
            let kept = 0u64.wrapping_sub((step.class_and_cut & 1).into());
            let [first, second] = squares.map(|squares| ((squares >> 64) as u64 & kept) as i64 as f64);
            let score = (first * far + second * near) / (near * far);
            if score > best.0 {
                best = (score, rungs);
            }
        }
        best
    }

    /// Each class's weight in the first so many rungs.
    fn classes_up_to(&self, rungs: usize, weights: &[u64], classes: usize) -> Vec<u64> {
        let (mut sums, mut places) = (vec![0; classes], &self.places[..rungs]);
        for step in &self.steps {
            let Some(own) = places.split_off(..usize::from(step.rungs)) else { break };
            sums[usize::from(step.class_and_cut >> 1)] +=
                own.iter().map(|&at| weights[at as usize]).sum::<u64>();
        }
        sums
    }
}

impl Stumps {
    pub fn suit(ground @ Ground { data, growth, evidence, .. }: &Ground) -> bool {
        matches!(data.target.class_counts()[..], [2..=0x8000])
            && ground.has_bounds()
            && growth.thresholds == Thresholds::All
            && growth.size.most_leaves() == 2
            && growth.min_samples_split <= data.rows().len()
            && growth.min_weight_fraction_leaf + growth.min_impurity_decrease == 0.0
            && evidence.iter().all(Option::is_none)
    }

    pub fn new(Ground { data, growth, columns, .. }: &Ground, exec: &Exec) -> Result<Self> {
        let Target::Classes(outputs) = &data.target else { unreachable!("stumps suit only classes") };
        let (Labels { labels, classes }, rows) = (&outputs[0], data.rows().len());
        let bytes: usize = columns.iter().map(|column| column.ranks.bytes()).sum();
        room::ensure(bytes as f64, || "Sorting the rows by each column of X".into())?;
        let (mut ends, mut class_of) = (vec![0; *classes], vec![0; rows]);
        labels.iter().for_each(|&label| ends[label as usize] += 1);
        counts_to_starts(&mut ends);
        let mut numbering = Numbering { rows: vec![0; rows], places: vec![0; rows] };
        for (row, &label) in labels.iter().enumerate() {
            let place = ends[label as usize];
            (numbering.rows[place as usize], numbering.places[row]) = (row as u32, place);
            (class_of[place as usize], ends[label as usize]) = (label as u16, place + 1);
        }
        let (ladders, least) = (PerWorker::new(exec), growth.min_samples_leaf.max(1));
        let by_column = exec.try_map(columns.iter().enumerate(), |(feature, column), worker| {
            let (mut flights, allows) = (Vec::new(), |side: usize| side.min(rows - side) >= least);
            ladders.with(worker, Ladders::default, |ladders| {
                let add = |ladder: Ladder| flights.push(Flight::new(feature, ladder, &class_of, allows));
                ladders.visit(column, rows, Some(&numbering), add);
            });
            Ok(flights)
        })?;
        let mut flights: Vec<Flight> = by_column.into_iter().flatten().collect();
        flights.sort_by_key(|flight| std::cmp::Reverse(flight.effort()));
        Ok(Self {
            by_class: numbering.rows,
            ends,
            flights,
            weights: Vec::new(),
            running: PerWorker::new(exec),
        })
    }

    /// None if no cut stands clear of rounding.
    pub fn grow(&mut self, ground: &Ground, task: Task, mut rng: Rng, exec: &Exec) -> Option<Tree> {
        let real = task.weights?;
        let (scale, lot) = (scale_under(sum(real) * 1.001, WEIGHT_BITS), rng.bits());
        let totals = self.weigh(real, scale);
        let (flight, (score, rungs)) = self.best(&totals, lot, exec)?;
        let gain =
            (score * 2f64.powi(64) - totals.squares as f64 / totals.weight as f64) / totals.weight as f64;
        if gain < CLEAR {
            return None;
        }
        let near = flight.classes_up_to(rungs, &self.weights, totals.classes.len());
        let far = totals.classes.iter().zip(&near).map(|(total, near)| total - near).collect();
        let mut sides = [(near, rungs), (far, real.len() - rungs)];
        let cut = self.cut(ground, flight, rungs);
        if flight.descends || cut.missing_right != flight.missing_right {
            sides.reverse();
        }
        let (mut leaves, impurity) = (Leaves::new(totals.classes.len()), ground.impurity(task.target));
        let weights = sides.each_ref().map(|(classes, _)| classes.iter().sum::<u64>() as f64);
        for ((classes, rows), weight) in sides.into_iter().zip(weights) {
            let shares: Vec<f64> = classes.iter().map(|&class| class as f64 / weight).collect();
            let (weight, impurity) = (weight / scale * task.weight_unit, impurity.of_shares(&shares));
            leaves.push(&shares, Support { rows: rows as u32, weight, impurity });
        }
        let mut splits = Splits::default();
        splits.push(&cut.rule(weights[0] <= weights[1]));
        splits.set_child(0, 1, Child::Leaf(1));
        let mut tree = leaves.finish(splits);
        tree.grown_by_gain = ground.growth.size.max_leaves.is_some();
        Some(tree)
    }

    fn weigh(&mut self, real: &[f64], scale: f64) -> Totals {
        self.weights.clear();
        self.weights
            .extend(self.by_class.iter().map(|&row| ((real[row as usize] * scale) as i64).max(1) as u64));
        let mut start = 0;
        let total =
            |&end: &u32| self.weights[std::mem::replace(&mut start, end as usize)..end as usize].iter().sum();
        let classes: Vec<u64> = self.ends.iter().map(total).collect();
        let squares = classes.iter().map(|&class| u128::from(class).pow(2)).sum();
        Totals { weight: classes.iter().sum(), squares, classes }
    }

    /// Features that tie draw lots.
    fn best(&self, totals: &Totals, lot: u64, exec: &Exec) -> Option<(&Flight, (f64, usize))> {
        let (effort, mut batches) = (self.flights.iter().map(Flight::effort).sum::<usize>(), Vec::new());
        let (mut rest, most) = (&self.flights[..], effort.div_ceil(4 * exec.threads()));
        while let Some(first) = rest.first() {
            batches.extend(rest.split_off(..(most / first.effort()).clamp(1, rest.len())));
        }
        let order = |a: &(&Flight, (f64, usize)), b: &(&Flight, (f64, usize))| {
            let lots = || share(lot, a.0.feature).total_cmp(&share(lot, b.0.feature));
            a.1.0.total_cmp(&b.1.0).then_with(lots)
        };
        let bests = exec.map_if(effort >= PARALLEL_EFFORT, batches, |batch, worker| {
            self.running.with(worker, Vec::new, |running| {
                batch
                    .iter()
                    .map(|flight| (flight, flight.climb(&self.weights, totals, running)))
                    .max_by(order)
            })
        });
        bests.into_iter().flatten().max_by(order)
    }

    /// Missing values that are alone on a side go right, whichever way the flight goes.
    fn cut(&self, ground: &Ground, flight: &Flight, rungs: usize) -> Cut {
        let (feature, column) = (flight.feature, &ground.columns[flight.feature]);
        let last = column.ranks.get(self.by_class[flight.places[rungs - 1] as usize] as usize);
        let (below, missing_right) = match last == column.missing() {
            true => (last - 1, Some(true)),
            false => (last - u32::from(flight.descends), flight.missing_right),
        };
        let division = Division::Threshold(column.threshold(below, below + 1));
        Cut { feature, division, missing_right }
    }
}
