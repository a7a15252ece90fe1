//! The two ways to make a round's trees.

use super::leaves::{LeafSums, centres, known_sums, make_monotonic, refine_light_leaves, sum_leaves};
use super::scores::add;
use super::{Histogram, Hooks, Part, Scores};
use crate::data::bins::{Binning, Bins};
use crate::data::{Dataset, Rows, Target};
use crate::exec::Pace;
use crate::grow::binned::{Grower, Grown, Memory, Rules, Shard, route};
use crate::grow::deep::{Ground, Task};
use crate::grow::series::Series;
use crate::kernel::scores::{Order, Regularized};
use crate::loss::{Objective, Units};
use crate::model::{Leaves, Nodes, Splits, Support, Tree};
use crate::quantile::Between;
use crate::rng::Rng;
use crate::{Exec, Growth, Loss, Result, dispatch};

/// A leaf of a histogram tree needs this much hessian, as a share of the mean weight.
const MIN_HESSIAN: f64 = 1e-3;

/// The steps of [`super::Rounds`] that depend on the kind of tree.
pub trait TreeMaker {
    fn begin_round(
        &mut self,
        train: &mut Scores,
        hooks: &mut Option<&mut dyn Hooks>,
        exec: &Exec,
    ) -> Result<()>;

    fn add_tree(
        &mut self,
        output: usize,
        train: &mut Scores,
        validation: Option<&mut Scores>,
        rng: Rng,
        exec: &Exec,
    ) -> Result<(Tree, Option<Tree>)>;

    /// Whether [`Self::weigh_levels`] does anything.
    fn weighs_levels(&self) -> bool {
        false
    }

    fn weigh_levels(&mut self, _train: &Scores, _exec: &Exec) -> Result<()> {
        Ok(())
    }
}

impl Histogram {
    pub(super) fn binning(&self, seed: u64) -> Binning {
        Binning { max_bins: self.max_bins, least_rows: self.min_samples_leaf, seed }
    }

    pub(super) fn rules(
        &self,
        objective: &Objective,
        mean_weight: f64,
        (units, weight_unit): (Units, f64),
    ) -> Rules<'_> {
        let least_hessian = MIN_HESSIAN * mean_weight * objective.hessian_scale();
        Rules {
            size: self.size,
            min_samples_leaf: self.min_samples_leaf,
            min_hessian: least_hessian.max(self.min_child_weight / weight_unit),
            min_gain: self.min_split_gain / weight_unit / units.gradient / units.gradient,
            l1: self.l1 / weight_unit / units.gradient,
            l2: self.l2 / weight_unit,
            max_features: self.max_features,
            monotonic: if self.monotonic.iter().any(|&sign| sign != 0) { &self.monotonic } else { &[] },
            interactions: &self.interactions,
        }
    }
}

/// Each leaf's Newton step. A tree without a split takes none.
pub fn newton_steps(Rules { l1, l2, .. }: Rules, grown: &Grown, sums: &[LeafSums]) -> Vec<f64> {
    let step = |(leaf, &bounds): (&LeafSums, _)| {
        Regularized { l1, l2, order: Order { sign: 0.0, bounds } }.node(leaf.hessian, leaf.gradient).0
    };
    if grown.splits.is_empty() { vec![0.0] } else { sums.iter().zip(&grown.bounds).map(step).collect() }
}

/// The tree in the user's units.
pub fn finish(grown: Grown, sums: &[LeafSums], values: &[f64], (units, weight_unit): (Units, f64)) -> Tree {
    let mut leaves = Leaves::new(1);
    for (leaf, value) in sums.iter().zip(values) {
        let support = Support { rows: leaf.rows, weight: leaf.weight * weight_unit, impurity: 0.0 };
        leaves.push(&[value * units.score], support);
    }
    let mut tree = leaves.finish(grown.splits);
    tree.gains =
        grown.gains.iter().map(|gain| gain * weight_unit * units.gradient * units.gradient).collect();
    tree.grown_by_gain = true;
    tree
}

/// Takes all of a shard's rows down a finished tree.
pub fn replay(shard: &mut Shard, splits: &Splits, bins: &Bins) {
    shard.router.replay(splits, |split| route(&splits.rule(split), bins));
}

/// The training rows' bins, and any validation rows' at the same edges.
pub fn bin(
    settings: &Histogram,
    train: &Part,
    validation: Option<&Part>,
    seed: u64,
    exec: &Exec,
) -> Result<(Bins, Option<Bins>)> {
    let bins = Bins::fit(
        &train.data.features,
        &train.data.schema,
        train.rows(),
        train.weights.as_deref(),
        settings.binning(seed),
        exec,
    )?;
    let others = validation.map(|part| bins.like(&part.data.features, part.rows(), exec)).transpose()?;
    Ok((bins, others))
}

pub struct Binned<'a> {
    bins: &'a (Bins, Option<Bins>),
    grower: Grower<'a>,
    memory: Memory,
    pace: Pace<'a>,
    learning_rate: f64,
}

impl<'a> Binned<'a> {
    pub fn new(
        settings: &'a Histogram,
        learning_rate: f64,
        bins: &'a (Bins, Option<Bins>),
        train: &Scores,
        exec: &'a Exec<'a>,
    ) -> Result<Self> {
        let data = train.part.data;
        let mean_weight = train.total_weight / train.len() as f64;
        let rules = settings.rules(&train.objective, mean_weight, (train.units, data.weight_unit));
        let truth = (&*train.part.target, train.part.weights.as_deref());
        let (grower, memory) = Grower::new(&bins.0, &data.schema, truth, rules, exec)?;
        Ok(Self { bins, pace: Pace::new(exec, grower.split_time()), grower, memory, learning_rate })
    }
}

impl TreeMaker for Binned<'_> {
    fn begin_round(
        &mut self,
        train: &mut Scores,
        hooks: &mut Option<&mut dyn Hooks>,
        exec: &Exec,
    ) -> Result<()> {
        train.differentiate(hooks, true, exec)
    }

    fn weighs_levels(&self) -> bool {
        self.memory.tests_levels()
    }

    fn weigh_levels(&mut self, train: &Scores, exec: &Exec) -> Result<()> {
        self.grower.weigh_levels(&train.shards, &mut self.memory, exec)
    }

    fn add_tree(
        &mut self,
        output: usize,
        train: &mut Scores,
        validation: Option<&mut Scores>,
        rng: Rng,
        exec: &Exec,
    ) -> Result<(Tree, Option<Tree>)> {
        self.pace.review();
        let mut grown = self.grower.grow(
            &mut train.shards,
            &mut self.memory,
            output,
            &train.extents[output],
            rng,
            exec,
        )?;
        // A robust loss needs the rows marked now.
        let known = known_sums(train, output, &grown.totals).filter(|_| !train.objective.loss.is_robust());
        let is_marked = known.is_none();
        let mark = |shard: &mut Shard| shard.router.mark_leaves(&grown.splits);
        let sums = known.unwrap_or_else(|| sum_leaves(train, output, grown.bounds.len(), mark, exec));
        if train.objective.weights.is_some() {
            grown.follow_weights(|leaf| sums[leaf].weight);
        }
        let (rules, splits) = (self.grower.rules, &grown.splits);
        let mut values = if train.objective.loss.is_robust() {
            let mut values = super::leaves::centres_of(output, train, &sums, Between::Linear, exec);
            if !rules.monotonic.is_empty() {
                make_monotonic(splits, rules.monotonic, &sums, &mut values);
            }
            values
        } else {
            newton_steps(rules, &grown, &sums)
        };
        values.iter_mut().for_each(|value| *value *= self.learning_rate);
        let mark_all = |shard: &mut Shard| {
            if shard.sampled.is_some() {
                replay(shard, splits, &self.bins.0)
            } else if !is_marked {
                shard.router.mark_leaves(splits)
            }
        };
        add(&mut train.shards, output, &values, mark_all, exec);
        if let Some((validation, bins)) = validation.zip(self.bins.1.as_ref()) {
            add(&mut validation.shards, output, &values, |shard| replay(shard, splits, bins), exec);
        }
        Ok((finish(grown, &sums, &values, (train.units, train.part.data.weight_unit)), None))
    }
}

/// Trees are grown over all the dataset's rows, with no draws for those held out or not sampled.
pub struct Classic<'a> {
    series: Series<'a>,
    /// Each output's negated gradients.
    targets: Vec<Target>,
    draws: Vec<u32>,
    learning_rate: f64,
}

impl<'a> Classic<'a> {
    pub fn new(growth: &'a Growth, learning_rate: f64, data: &'a Dataset<'a>, exec: &Exec) -> Result<Self> {
        let series = Series::new(Ground::new(data, growth, exec)?, true, exec)?;
        Ok(Self { series, targets: Vec::new(), draws: vec![0; data.rows().len()], learning_rate })
    }

    fn mark(&self, part: &Part, shard: &mut Shard) {
        let places = part.places();
        let (places, marks) = (places.slice(shard.rows()), shard.router.leaves_mut());
        match places {
            Rows::Range(places) => marks.copy_from_slice(self.series.leaves(places)),
            Rows::List(places) => marks.iter_mut().zip(places).for_each(|(mark, &place)| {
                *mark = self.series.leaves(place as usize..place as usize + 1)[0];
            }),
        }
    }
}

/// Writes each shard's `values` at its rows' places among the dataset's, which ascend.
fn spread<'a, T: Send, I: Iterator<Item = T>>(
    train: &'a Scores,
    mut out: &mut [T],
    exec: &Exec,
    values: impl Fn(&'a Shard) -> I + Sync,
) {
    let (places, mut parts) = (train.part.places(), Vec::new());
    for shard in train.shards.iter().rev() {
        let first = places.get(shard.rows().start);
        parts.insert(0, (shard, first, out.split_off_mut(first..).expect("ascending places")));
    }
    exec.map_if(true, parts, |(shard, first, out), _| {
        dispatch!(_ => match places.slice(shard.rows()) {
            Rows::Range(_) => out.iter_mut().zip(values(shard)).for_each(|(out, value)| *out = value),
            Rows::List(places) => places.iter().zip(values(shard)).for_each(|(&place, value)| out[place as usize - first] = value),
        })
    });
}

impl TreeMaker for Classic<'_> {
    fn begin_round(
        &mut self,
        train: &mut Scores,
        hooks: &mut Option<&mut dyn Hooks>,
        exec: &Exec,
    ) -> Result<()> {
        train.differentiate(hooks, false, exec)?;
        if train.shards[0].sampled.is_some() {
            spread(train, &mut self.draws, exec, |shard| {
                shard.sampled.as_deref().unwrap_or(&[]).iter().map(|&sampled| sampled.into())
            });
        } else if self.targets.is_empty() {
            spread(train, &mut self.draws, exec, |_| std::iter::repeat(1));
        }
        self.targets.resize_with(train.objective.outputs(), || Target::values(vec![0.0; self.draws.len()]));
        for (output, target) in self.targets.iter_mut().enumerate() {
            let Target::Values(values) = target else { unreachable!("made as values") };
            spread(train, &mut values[0], exec, |shard| {
                shard.pairs[output].iter().map(|pair| -f64::from(pair[1]))
            });
        }
        if train.objective.weights.is_some() { train.differentiate(hooks, true, exec) } else { Ok(()) }
    }

    fn add_tree(
        &mut self,
        output: usize,
        train: &mut Scores,
        validation: Option<&mut Scores>,
        rng: Rng,
        exec: &Exec,
    ) -> Result<(Tree, Option<Tree>)> {
        let (part, units, outputs, target) =
            (train.part, train.units, train.objective.outputs(), &self.targets[output]);
        let (weights, weight_unit) = (part.data.weights.as_deref(), part.data.weight_unit);
        let task = Task {
            target,
            target_unit: units.gradient,
            draws: &self.draws,
            weights,
            weight_unit,
            features: None,
            shared: true,
        };
        let grown = self.series.grow(task, rng, exec)?;
        let mut sums = sum_leaves(train, output, grown.records(), |shard| self.mark(part, shard), exec);
        refine_light_leaves(train, output, &mut sums);
        // Friedman's correction, for classes that all take their step at once.
        let share = if outputs > 1 { (outputs as f64 - 1.0) / outputs as f64 } else { 1.0 };
        // A caller's loss may have no curvature on some rows, and a leaf of those takes no step.
        let least =
            if train.objective.loss == Loss::Custom { 1e-9 * train.extents[output].total[0] } else { 0.0 };
        let values = match train.objective.loss.is_robust() {
            true => centres(train, &sums, Between::Lower, exec),
            false => sums
                .iter()
                .map(|leaf| if leaf.hessian > least { -share * leaf.gradient / leaf.hessian } else { 0.0 })
                .collect(),
        };
        let scaled = |factor: f64| values.iter().map(|value| value * factor).collect::<Vec<_>>();
        add(&mut train.shards, output, &scaled(self.learning_rate), |_| {}, exec);
        if let Some(validation) = validation {
            let part = validation.part;
            add(
                &mut validation.shards,
                output,
                &scaled(self.learning_rate),
                |shard| self.mark(part, shard),
                exec,
            );
        }
        let member = Nodes::new(&grown, &self.series.ground.impurity(target))
            .pinned()
            .with_values(scaled(units.score));
        Ok((grown.with_values(scaled(self.learning_rate * units.score)), Some(member)))
    }
}
