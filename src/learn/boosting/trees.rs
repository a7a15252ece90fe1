//! The two ways to make a round's trees.

use super::leaves::{LeafSums, centres, make_monotonic, sum_leaves};
use super::{Histogram, Hooks, Part, Scores};
use crate::data::bins::{Binning, Bins};
use crate::data::{Dataset, Rows, Target};
use crate::grow::binned::{Grower, Memory, Rules, Shard, route};
use crate::grow::deep::{Ground, Task};
use crate::grow::series::Series;
use crate::kernel::scores::{Order, Regularized};
use crate::model::{Leaves, Nodes, Support, Tree};
use crate::quantile::Between;
use crate::rng::Rng;
use crate::{Exec, Growth, Loss, Result, dispatch};

/// A leaf of a histogram tree needs this much hessian, as a share of the mean weight.
const MIN_HESSIAN: f64 = 1e-3;

pub trait TreeMaker {
    /// Differentiates the loss.
    fn begin_round(
        &mut self,
        train: &mut Scores,
        hooks: &mut Option<&mut dyn Hooks>,
        exec: &Exec,
    ) -> Result<()>;

    /// Grows one output's tree and adds it to the scores. Returns it as it adds to the model,
    /// and as it was fitted if that is worth keeping.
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

/// The training rows' bins, and any validation rows' at the same edges.
pub fn bin(
    settings: &Histogram,
    train: &Part,
    validation: Option<&Part>,
    seed: u64,
    exec: &Exec,
) -> Result<(Bins, Option<Bins>)> {
    let binning = Binning { max_bins: settings.max_bins, least_rows: settings.min_samples_leaf, seed };
    let bins = Bins::fit(
        &train.data.features,
        &train.data.schema,
        train.rows(),
        train.weights.as_deref(),
        binning,
        exec,
    )?;
    let others = validation.map(|part| bins.like(&part.data.features, part.rows(), exec)).transpose()?;
    Ok((bins, others))
}

pub struct Binned<'a> {
    bins: &'a (Bins, Option<Bins>),
    grower: Grower<'a>,
    memory: Memory,
    learning_rate: f64,
}

impl<'a> Binned<'a> {
    pub fn new(
        settings: &'a Histogram,
        learning_rate: f64,
        bins: &'a (Bins, Option<Bins>),
        train: &Scores,
        exec: &Exec,
    ) -> Result<Self> {
        let (data, gradient_unit) = (train.part.data, train.units.gradient);
        let least_hessian =
            MIN_HESSIAN * train.total_weight / train.len() as f64 * train.objective.hessian_scale();
        let rules = Rules {
            size: settings.size,
            min_samples_leaf: settings.min_samples_leaf,
            min_hessian: least_hessian.max(settings.min_child_weight / data.weight_unit),
            min_gain: settings.min_split_gain / data.weight_unit / gradient_unit / gradient_unit,
            l1: settings.l1 / data.weight_unit / gradient_unit,
            l2: settings.l2 / data.weight_unit,
            max_features: settings.max_features,
            monotonic: if settings.monotonic.iter().any(|&sign| sign != 0) {
                &settings.monotonic
            } else {
                &[]
            },
            interactions: &settings.interactions,
        };
        let truth = (&*train.part.target, train.part.weights.as_deref());
        let (grower, memory) = Grower::new(&bins.0, &data.schema, truth, rules, exec)?;
        Ok(Self { bins, grower, memory, learning_rate })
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
        let mut grown = self.grower.grow(
            &mut train.shards,
            &mut self.memory,
            output,
            &train.extents[output],
            rng,
            exec,
        )?;
        let sums = sum_leaves(
            train,
            output,
            grown.bounds.len(),
            |shard| shard.router.mark_leaves(&grown.splits),
            exec,
        );
        if train.objective.weights.is_some() {
            grown.follow_weights(|leaf| sums[leaf].weight);
        }
        let (Rules { l1, l2, monotonic, .. }, splits) = (self.grower.rules, &grown.splits);
        let newton = |(leaf, &bounds): (&LeafSums, _)| {
            Regularized { l1, l2, order: Order { sign: 0.0, bounds } }.node(leaf.hessian, leaf.gradient).0
        };
        let mut values = if train.objective.loss.is_robust() {
            let mut values = super::leaves::centres_of(output, train, &sums, Between::Linear, exec);
            if !monotonic.is_empty() {
                make_monotonic(splits, monotonic, &sums, &mut values);
            }
            values
        } else if splits.is_empty() {
            vec![0.0]
        } else {
            sums.iter().zip(&grown.bounds).map(newton).collect()
        };
        values.iter_mut().for_each(|value| *value *= self.learning_rate);
        let replay =
            |shard: &mut Shard, bins| shard.router.replay(splits, |split| route(&splits.rule(split), bins));
        train.add(
            output,
            &values,
            |shard| {
                if shard.sampled.is_some() {
                    replay(shard, &self.bins.0)
                }
            },
            exec,
        );
        if let Some((validation, bins)) = validation.zip(self.bins.1.as_ref()) {
            validation.add(output, &values, |shard| replay(shard, bins), exec);
        }
        let (mut leaves, units, weight_unit) = (Leaves::new(1), train.units, train.part.data.weight_unit);
        for (leaf, value) in sums.iter().zip(values) {
            leaves.push(
                &[value * units.score],
                Support { rows: leaf.rows, weight: leaf.weight * weight_unit, impurity: 0.0 },
            );
        }
        let mut tree = leaves.finish(grown.splits);
        tree.gains =
            grown.gains.iter().map(|gain| gain * weight_unit * units.gradient * units.gradient).collect();
        tree.grown_by_gain = true;
        Ok((tree, None))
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
        let sums = sum_leaves(train, output, grown.records(), |shard| self.mark(part, shard), exec);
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
        train.add(output, &scaled(self.learning_rate), |_| {}, exec);
        if let Some(validation) = validation {
            let part = validation.part;
            validation.add(output, &scaled(self.learning_rate), |shard| self.mark(part, shard), exec);
        }
        let member = Nodes::new(&grown, &self.series.ground.impurity(target))
            .pinned()
            .with_values(scaled(units.score));
        Ok((grown.with_values(scaled(self.learning_rate * units.score)), Some(member)))
    }
}
