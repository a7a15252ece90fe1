//! Drawing and weighing rows for a tree.

use crate::data::{Labels, Target, select};
use crate::error::ensure;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Result};

/// Draws rows with replacement, in proportion to their weights.
pub struct Bootstrap {
    rows: usize,
    /// With unequal weights: their running sum, scaled to end at `rows`, and for each whole
    /// number the first row that ends beyond it.
    weighted: Option<(Vec<f64>, Vec<u32>)>,
}

impl Bootstrap {
    pub fn new(rows: usize, weights: Option<&[f64]>) -> Self {
        let unequal = weights.filter(|weights| weights.iter().any(|&weight| weight != weights[0]));
        let weighted = unequal.map(|weights| {
            let (mut running, scale) = (0.0, rows as f64 / weights.iter().sum::<f64>());
            let (mut ends, mut firsts) = (Vec::with_capacity(rows), vec![0; rows + 2]);
            for weight in weights {
                running += weight;
                ends.push(running * scale);
                firsts[((running * scale).ceil() as usize).min(rows + 1)] += 1;
            }
            ends[rows - 1] = f64::INFINITY;
            let mut ended = 0;
            for first in &mut firsts {
                ended += *first;
                *first = ended.min(rows as u32 - 1);
            }
            (ends, firsts)
        });
        Self { rows, weighted }
    }

    /// How many times each row is drawn.
    pub fn draw(&self, draws: usize, mut rng: Rng, exec: &Exec) -> Result<Vec<u32>> {
        const CHECK_EVERY: usize = 1 << 20;
        let mut counts = vec![0; self.rows];
        for done in (0..draws).step_by(CHECK_EVERY) {
            exec.check()?;
            for _ in done..draws.min(done + CHECK_EVERY) {
                let row = match &self.weighted {
                    None => rng.below(self.rows),
                    Some((ends, firsts)) => {
                        let point = rng.unit() * self.rows as f64;
                        // The first two steps take no branch, and are nearly always enough.
                        let mut row = firsts[point as usize] as usize;
                        row += usize::from(ends[row] <= point);
                        row += usize::from(ends[row] <= point);
                        row + ends[row..].iter().take_while(|&&end| end <= point).count()
                    }
                };
                counts[row] += 1;
            }
        }
        Ok(counts)
    }
}

/// A bootstrap by classes, by groups of rows, or both. Rows are those of positive weight.
#[derive(Clone, Debug, Default)]
pub struct Resampling {
    /// Each row's class, to draw as many from each as from the rarest. Empty for one pool.
    pub classes: Vec<u32>,
    /// Each row's group, numbered from 0 with none left out, to draw whole groups. Their rows keep
    /// their weights. Empty to draw rows, in proportion to weight.
    pub groups: Vec<u32>,
    /// The groups of the table's rows of weight 0, in order. Higher numbers are never drawn.
    pub weightless_groups: Vec<u32>,
    /// Multiplies the number of draws, unless that is given.
    pub share: Option<f64>,
}

/// Pools of units, which are rows or groups, each with draws of its own.
pub struct Pools<'a> {
    groups: &'a [u32],
    units: usize,
    pools: Vec<(Vec<u32>, Bootstrap, usize)>,
}

impl Resampling {
    /// Each group's class: the rarest one among its rows.
    fn classes_of_groups(&self, groups: usize) -> Vec<u32> {
        let mut rows = vec![0; self.classes.iter().max().map_or(0, |&last| last as usize + 1)];
        self.classes.iter().for_each(|&class| rows[class as usize] += 1);
        let mut rarest = vec![(usize::MAX, 0); groups];
        for (&group, &class) in self.groups.iter().zip(&self.classes) {
            rarest[group as usize] = rarest[group as usize].min((rows[class as usize], class));
        }
        // The rarest class comes first, since it sets the number of draws.
        let mut order: Vec<_> = rows.into_iter().zip(0..).collect();
        order.sort_unstable();
        rarest.iter().map(|class| order.partition_point(|other| other < class) as u32).collect()
    }

    /// Shares out `draws`, or the default number, which must not be over `most`.
    pub(crate) fn pools(
        &self,
        (rows, weights): (usize, Option<&[f64]>),
        draws: Option<usize>,
        most: usize,
    ) -> Result<Pools<'_>> {
        ensure!(
            [&self.classes, &self.groups].iter().all(|each| [0, rows].contains(&each.len())),
            "Classes and groups to resample by need one entry for each of the {rows} rows of positive weight."
        );
        let groups = self.groups.iter().max().map(|&last| last as usize + 1);
        let (units, of_groups) =
            (groups.unwrap_or(rows), groups.map(|groups| self.classes_of_groups(groups)));
        let (classes, mut members) = (of_groups.as_ref().unwrap_or(&self.classes), Vec::new());
        for unit in 0..units {
            let class = classes.get(unit).map_or(0, |&class| class as usize);
            members.resize(members.len().max(class + 1), Vec::new());
            members[class].push(unit as u32);
        }
        members.retain(|units| !units.is_empty());
        let sizes = || members.iter().map(Vec::len);
        let each = if groups.is_some() { sizes().next() } else { sizes().min() }.unwrap_or(0);
        let usual: usize = sizes().map(|size| size.min(each)).sum();
        let draws = draws.unwrap_or(((self.share.unwrap_or(1.0) * usual as f64) as usize).max(members.len()));
        let rows_drawn = draws as f64 * (rows as f64 / units as f64);
        ensure!(
            draws >= members.len() && rows_drawn <= most as f64 / 2.0,
            "max_samples asks for {draws} draws, but must give at least one for each class and at most {} rows.",
            most / 2
        );
        let (spare, beyond_one, mut before) = (draws - members.len(), usual - members.len(), 0);
        let count = members.len();
        let pool = |units: Vec<u32>| {
            // After one draw each, the rest go in proportion to what each would usually have.
            let (own, all) =
                if beyond_one == 0 { (1, count) } else { (units.len().min(each) - 1, beyond_one) };
            before += own;
            let draws = 1 + spare * before / all - spare * (before - own) / all;
            let weights = weights.filter(|_| groups.is_none()).map(|weights| select(weights, &units));
            let bootstrap = Bootstrap::new(units.len(), weights.as_deref());
            (units, bootstrap, draws)
        };
        Ok(Pools { groups: &self.groups, units, pools: members.into_iter().map(pool).collect() })
    }
}

impl Pools<'_> {
    /// How many times each unit is drawn.
    pub fn draw(&self, mut rng: Rng, exec: &Exec) -> Result<Vec<u32>> {
        let mut counts = vec![0; self.units];
        for (pool, (units, bootstrap, draws)) in self.pools.iter().enumerate() {
            let drawn = bootstrap.draw(*draws, Rng::new(rng.bits(), Purpose::Bootstrap, pool), exec)?;
            units.iter().zip(drawn).for_each(|(&unit, drawn)| counts[unit as usize] = drawn);
        }
        Ok(counts)
    }

    /// From each unit's draws to each row's.
    pub fn of_rows(&self, counts: Vec<u32>) -> Vec<u32> {
        if self.groups.is_empty() { counts } else { select(&counts, self.groups) }
    }
}

/// Weights that apply within each tree, after its rows are drawn.
#[derive(Clone, Debug, Default)]
pub enum ClassWeights {
    #[default]
    Equal,
    /// One for each class of a single output.
    Given(Vec<f64>),
    /// Evens out the classes of each tree's own sample.
    BalancedSubsample,
}

impl ClassWeights {
    /// Each row's weight times its classes' weights, or None if classes weigh the same.
    pub(crate) fn of_rows(
        &self,
        target: &Target,
        draws: &[u32],
        weights: Option<&[f64]>,
    ) -> Option<Vec<f64>> {
        let (Target::Classes(outputs), Self::Given(_) | Self::BalancedSubsample) = (target, self) else {
            return None;
        };
        let mut weights = weights.map_or_else(|| vec![1.0; draws.len()], <[f64]>::to_vec);
        for Labels { labels, classes } in outputs {
            let mut by_class = vec![0.0; *classes];
            if let Self::Given(given) = self {
                by_class
                    .iter_mut()
                    .zip(given)
                    .for_each(|(weight, given)| *weight = given.max(f64::MIN_POSITIVE));
            } else {
                labels
                    .iter()
                    .zip(draws)
                    .for_each(|(&label, &draws)| by_class[label as usize] += f64::from(draws));
                let even = by_class.iter().sum::<f64>()
                    / by_class.iter().filter(|&&drawn| drawn > 0.0).count() as f64;
                by_class.iter_mut().for_each(|drawn| *drawn = even / drawn.max(1.0));
            }
            weights.iter_mut().zip(labels).for_each(|(weight, &label)| *weight *= by_class[label as usize]);
        }
        Some(weights)
    }
}
