//! Grows trees on ranks, one column at a time.

mod absolute;
mod ahead;
mod deck;
mod finder;
mod histogram;
pub(super) mod ladder;
mod packed;
mod pieces;
mod question;
mod racks;
mod response;
mod shortlist;
mod splitter;
mod stored;
mod summary;
mod twig;

use super::evidence::Evidence;
use super::router::{Route, Way};
use super::screen::Column;
use super::{Size, check_signs, prune};
use crate::data::codes::Codes;
use crate::data::ranks::{RankedColumn, list_rare_values, rank_columns};
use crate::data::{Dataset, Target};
use crate::error::ensure;
use crate::model::{Criterion, Impurity, Nodes, Rule, Test, Tree};
use crate::rng::Rng;
use crate::{Exec, Result, room};
pub(super) use deck::share;
pub use pieces::Workspace;
use racks::Racks;
use stored::ByRow;

/// A tree that cannot have more leaves than this has few small nodes.
const FEW_LEAVES: usize = 256;

/// Which thresholds of a numeric feature are tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Thresholds {
    /// All of them in small nodes, and in large ones an even spread that gets finer with depth.
    /// If the tree's size is bounded, the best feature then has all of its own tried.
    #[default]
    Spread,
    All,
    /// One, drawn between the node's lowest and highest value.
    Random,
}

/// The rules by which a tree grows. Counts are of distinct rows.
#[derive(Clone, Debug)]
pub struct Growth {
    pub criterion: Criterion,
    pub thresholds: Thresholds,
    pub size: Size,
    pub min_samples_split: usize,
    pub min_samples_leaf: usize,
    pub min_weight_fraction_leaf: f64,
    /// In the target's units, for a tree whose weights sum to 1.
    pub min_impurity_decrease: f64,
    /// Features drawn at each node; None for all. Constant ones count until one varies.
    pub max_features: Option<usize>,
    /// The price of a leaf in cost-complexity pruning; 0 for none.
    pub ccp_alpha: f64,
    /// Empty, or for each feature whether predictions must rise with it (1), fall (-1) or neither.
    pub monotonic: Vec<i8>,
}

impl Default for Growth {
    fn default() -> Self {
        Self {
            criterion: Criterion::default(),
            thresholds: Thresholds::default(),
            size: Size::default(),
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            min_impurity_decrease: 0.0,
            max_features: None,
            ccp_alpha: 0.0,
            monotonic: Vec::new(),
        }
    }
}

impl Growth {
    #[inline(always)]
    fn fewest_to_split(&self) -> usize {
        self.min_samples_split.max(self.min_samples_leaf.max(1).saturating_mul(2))
    }

    fn check(&self, data: &Dataset) -> Result<()> {
        self.size.check()?;
        check_signs(&self.monotonic, data)?;
        ensure!(self.max_features != Some(0), "max_features is 0, but must be at least 1.");
        match (self.criterion, &data.target) {
            (Criterion::Poisson, Target::Values(outputs)) => {
                let values = || outputs.iter().flatten();
                ensure!(
                    values().all(|&value| value >= 0.0),
                    "Some value(s) of y are negative, which the Poisson criterion does not allow."
                );
                ensure!(
                    values().any(|&value| value > 0.0),
                    "Sum of y is not positive, which the Poisson criterion needs."
                );
            }
            (Criterion::Variance, _)
            | (Criterion::Absolute, Target::Values(_))
            | (Criterion::Entropy | Criterion::Error, Target::Classes(_)) => {}
            (criterion, _) => {
                ensure!(false, "The {criterion:?} criterion does not suit this kind of target.")
            }
        }
        Ok(())
    }
}

/// Whether a target is one number, or one of two classes.
pub fn is_scalar(target: &Target) -> bool {
    target.outputs() == 1 && matches!(target.class_counts()[..], [] | [2])
}

/// What all the trees of one fit share.
pub struct Ground<'a> {
    pub(super) data: &'a Dataset<'a>,
    pub(super) growth: &'a Growth,
    pub(super) columns: Vec<RankedColumn>,
    /// For each feature, if it splits by subsets of levels.
    pub(super) evidence: Vec<Option<Box<Evidence>>>,
    /// None if no column is sparse.
    by_row: Option<ByRow>,
    racks: Option<Racks>,
    is_all_plain: bool,
    /// Whether the ranks are too many for the nearer caches.
    is_far: bool,
}

/// What one tree is fitted to. Multiplying by a unit restores the user's.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub target: &'a Target,
    pub target_unit: f64,
    /// A row weighs its draws times its weight. With no draws it is left out.
    pub draws: &'a [u32],
    pub weights: Option<&'a [f64]>,
    pub weight_unit: f64,
    /// None for all.
    pub features: Option<&'a [u32]>,
    /// Whether threads share the tree, rather than each growing its own.
    pub shared: bool,
}

impl<'a> Ground<'a> {
    pub fn new(data: &'a Dataset<'a>, growth: &'a Growth, exec: &Exec) -> Result<Self> {
        growth.check(data)?;
        let mut columns = rank_columns(data, exec)?;
        if columns.len() > twig::MOST_FEATURES && growth.size.most_leaves() > FEW_LEAVES {
            list_rare_values(&mut columns, data, exec)?;
        }
        if growth.thresholds == Thresholds::All {
            let (cuts, lanes) =
                (columns.iter().map(|column| column.values.len()).max().unwrap_or(0), data.target.width());
            room::ensure(8.0 * cuts as f64 * lanes as f64, || {
                format!("Trying {cuts} thresholds for {lanes} classes or outputs")
            })?;
        }
        let described = columns.iter().enumerate().map(|(feature, RankedColumn { ranks, values })| {
            let levels = data.schema.levels(feature).filter(|levels| !levels.is_ordered());
            Column { codes: ranks, count: values.len() + 1, levels: levels.map(|levels| levels.iter().len()) }
        });
        let described: Vec<_> = described.collect();
        let evidence =
            Evidence::gather(&described, &data.target, data.weights.as_deref(), data.rows().len(), exec)?;
        let by_row = ByRow::new(&columns, data.rows().len())?;
        let is_all_plain = by_row.is_none() && evidence.iter().all(Option::is_none);
        let is_far = ahead::are_far(&columns);
        Ok(Self { data, growth, columns, evidence, by_row, racks: None, is_all_plain, is_far })
    }

    /// Whether every node searches all features, by a score that can be bounded.
    pub(super) fn has_bounds(&self) -> bool {
        let growth = self.growth;
        growth.criterion == Criterion::Variance
            && growth.thresholds != Thresholds::Random
            && growth.monotonic.is_empty()
            && growth.max_features.is_none_or(|features| features >= self.columns.len())
    }

    /// Sorts the rows by each column, if that lets large nodes rule most features out. It pays when
    /// there are many such nodes, with one number or two classes for a target.
    pub(super) fn sort_rows(&mut self, exec: &Exec) -> Result<()> {
        self.racks = if self.has_bounds() { Racks::new(self, exec)? } else { None };
        Ok(())
    }

    /// For trees of the dataset's own target. Those on sparse columns shed few rows at a split, and
    /// so have many large nodes.
    pub fn for_forest(data: &'a Dataset<'a>, growth: &'a Growth, exec: &Exec) -> Result<Self> {
        let mut ground = Self::new(data, growth, exec)?;
        if ground.by_row.is_some() && is_scalar(&data.target) && growth.size.most_leaves() > 8 {
            ground.sort_rows(exec)?;
        }
        Ok(ground)
    }

    pub fn impurity(&self, target: &Target) -> Impurity {
        Impurity { criterion: self.growth.criterion, classes: target.class_counts() }
    }

    /// Whether a feature is dense and split by thresholds.
    #[inline(always)]
    fn is_plain(&self, feature: usize) -> bool {
        !matches!(self.columns[feature].ranks, Codes::Sparse { .. }) && self.evidence[feature].is_none()
    }

    /// The dataset's own target, unweighted, on all features and one thread.
    pub fn task(&self, draws: &'a [u32]) -> Task<'a> {
        let Dataset { target, target_unit, .. } = self.data;
        Task {
            target,
            target_unit: *target_unit,
            draws,
            weights: None,
            weight_unit: 1.0,
            features: None,
            shared: false,
        }
    }

    pub fn grow(&self, task: Task, rng: Rng, work: &mut Workspace, exec: &Exec) -> Result<Tree> {
        self.pruned(pieces::grow_tree(self, task, rng, work, exec)?, task.target)
    }

    pub(super) fn pruned(&self, tree: Tree, target: &Target) -> Result<Tree> {
        if self.growth.ccp_alpha == 0.0 {
            return Ok(tree);
        }
        let nodes = Nodes::new(&tree, &self.impurity(target));
        ensure!(
            nodes.risk(0).is_finite(),
            "y is so large that its impurity overflows, so ccp_alpha cannot apply. Scale y down."
        );
        Ok(prune::by_cost(&nodes, self.growth.ccp_alpha))
    }

    pub(super) fn route(&self, rule: &Rule) -> Route<'_> {
        let column = &self.columns[rule.feature];
        let way = match &rule.test {
            Test::Threshold(threshold) => {
                let up_to = column.values.first_over(0..column.values.len(), *threshold) as u32;
                Way::Between(up_to - 1, column.missing() - u32::from(!rule.missing_right))
            }
            Test::Levels(codes) => {
                let named = (0..column.values.len())
                    .map(|rank| codes.binary_search(&(column.values.at(rank) as u32)).is_ok());
                Way::Table(named.chain([false]).map(|named| named != rule.missing_right).collect())
            }
        };
        Route { codes: &column.ranks, way }
    }
}
