//! The posterior as regions, for SHAP values and partial dependence.

use super::{Draws, Posterior, Response, Rule};
use crate::model::regions::{Additive, Regions};
use crate::model::{self, Test};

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

    /// A chain's regions, with no amounts.
    pub(super) fn regions(&self, stage: usize, chain: &Draws) -> Regions {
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
