//! The posterior as regions, for SHAP values and partial dependence.

use super::{Draws, Posterior, Response, Rule};
use crate::error::ensure;
use crate::kernel::bitmap::{slot, sum_terms};
use crate::model::regions::{Additive, Regions};
use crate::model::{self, Dependence, Prediction, Test};
use crate::{Exec, Result, dispatch};

impl Posterior {
    /// The classes in the order in which the stages part them from the rest; none in regression.
    pub fn class_order(&self) -> &[u32] {
        if let Response::Class { order, .. } = &self.response { order } else { &[] }
    }

    /// The posterior mean of the value, or of each stage's probit.
    pub fn additive(&self) -> Additive<'_> {
        let (baseline, scale) = match &self.response {
            Response::Value { center, scale, .. } => (vec![*center], *scale),
            Response::Class { offsets, .. } => (offsets.clone(), 1.0),
        };
        let part = move |index: usize| {
            let (stage, chain) =
                (index / self.chains, &self.stages[index / self.chains][index % self.chains]);
            let (mut regions, (terms, amounts)) = (self.regions(stage, chain), chain.mean());
            for (&region, &amount) in terms.iter().zip(amounts) {
                regions.set_amount(region as usize, scale * f64::from(amount) / self.chains as f64);
            }
            regions
        };
        Additive {
            schema: &self.schema,
            baseline,
            tested: Box::new(|| self.rules().map(|rule| self.columns[rule.column as usize].0).collect()),
            sizes: self.stages.iter().flatten().map(|chain| chain.splits.len()).collect(),
            part: Box::new(part),
        }
    }

    /// Each grid point's draws of a regression's partial dependence, chain after chain.
    pub fn dependence_draws(&self, query: &Dependence, exec: &Exec) -> Result<Prediction> {
        let Response::Value { center, scale, .. } = self.response else {
            return Err(crate::Error::Invalid("A classifier's probabilities are not a sum of trees.".into()));
        };
        let (bound, width) = (query.bind(&self.schema, exec)?, self.chains * self.draws);
        ensure!(
            bound.points().saturating_mul(width) <= 1 << 29,
            "{width} draws at each of {} grid points do not fit in memory. Lower grid_resolution.",
            bound.points()
        );
        let by_chain = exec.map_if(self.chains >= exec.threads(), &self.stages[0], |chain, _| {
            let regions = self.regions(0, chain);
            let (shares, mut sums) = (bound.shares(&regions, exec)?, vec![0.0; bound.points() * self.draws]);
            let mut scaled = Vec::new();
            bound.locate_points(&regions, exec, |block, members| {
                let mut draw = 0;
                dispatch!(simd => chain.replay(#[inline(always)] |(terms, amounts)| {
                    scaled.clear();
                    scaled.extend(terms.iter().zip(amounts).map(|(&region, amount)| amount * shares[region as usize] as f32));
                    let found = sum_terms(simd, members, (terms, &scaled));
                    block.clone().enumerate().for_each(|(row, point)| sums[point * self.draws + draw] = found.0[slot(row)]);
                    draw += 1;
                }));
            })?;
            Ok(sums)
        });
        let by_chain: Vec<Vec<f32>> = by_chain.into_iter().collect::<Result<_>>()?;
        let draws =
            |point: usize| by_chain.iter().flat_map(move |sums| &sums[point * self.draws..][..self.draws]);
        let values =
            (0..bound.points()).flat_map(draws).map(|&sum| center + scale * f64::from(sum)).collect();
        Ok(Prediction { values, width, unseen: bound.unseen() })
    }

    /// A chain's regions, with no amounts.
    fn regions(&self, stage: usize, chain: &Draws) -> Regions {
        let mut regions = Regions::new(stage..stage + 1);
        for rule in &chain.rules {
            regions.push_rule(self.on_values(rule));
        }
        for (&division, &right) in chain.splits.iter().zip(&chain.right_shares) {
            regions.push_split(division, [1.0 - f64::from(right), right.into()]);
        }
        regions
    }

    /// The same rule, for a feature's values instead of their bins.
    fn on_values(&self, rule: &Rule) -> model::Rule {
        let (feature, cuts, _) = &self.columns[rule.column as usize];
        let missing = cuts.len() as u32 + 1;
        let test = match rule.levels {
            Some(_) => Test::Levels(
                (0..missing).filter(|&code| rule.sends_right(code, missing) != rule.missing_right).collect(),
            ),
            None => Test::Threshold(cuts.get(usize::from(rule.cut)).copied().unwrap_or(f64::INFINITY)),
        };
        model::Rule { feature: *feature, test, missing_right: rule.missing_right }
    }
}
