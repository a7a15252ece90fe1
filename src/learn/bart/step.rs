//! One tree's turn: a Metropolis-Hastings step on its structure, then a draw of its leaves.

use super::design::Design;
use super::leaves::{Leaves, Variances};
use super::moves::{Mix, Move, Proposal, Proposer};
use super::prior::TreePrior;
use super::regroup::Regrouper;
use super::residual::{Halves, Residual};
use super::tree::Tree;
use crate::kernel::Simd;
use crate::kernel::math::ln_exceeds;
use crate::rng::Rng;

pub struct Stepper<'a> {
    design: &'a Design,
    pub prior: TreePrior<'a>,
    proposer: Proposer<'a>,
    regrouper: Regrouper,
    candidate: Tree,
    /// Of the tree, and of the candidate.
    leaves: [Leaves; 2],
    /// The bitmaps that only the tree has, and those that only the candidate has.
    own: [Vec<Halves>; 2],
}

impl<'a> Stepper<'a> {
    pub fn new(design: &'a Design, prior: TreePrior<'a>, mix: Mix) -> Self {
        let proposer = Proposer::new(design, mix);
        Self {
            design,
            prior,
            proposer,
            regrouper: Regrouper::default(),
            candidate: Tree::default(),
            leaves: Default::default(),
            own: Default::default(),
        }
    }

    /// Returns the move that was tried, and whether it was taken.
    #[inline(always)]
    pub fn step<S: Simd>(
        &mut self,
        simd: S,
        tree: &mut Tree,
        residual: &mut Residual,
        variances: Variances,
        rng: &mut Rng,
    ) -> (Move, bool) {
        let Self { design, prior, proposer, regrouper, candidate, leaves, own } = self;
        candidate.base = tree.base;
        candidate.splits.clear();
        for split in &tree.splits {
            residual.want(split.rows(split.lighter()));
            candidate.splits.push(split.clone());
        }
        let Proposal { kind, split, ratio } = proposer.propose(tree, candidate, prior, rng);
        #[cfg(test)]
        let ratio = super::tests::spoiled(kind, ratio, split, [tree, candidate]);
        if kind == Move::Regroup {
            candidate.change(split, regrouper.draw(tree, split, design, residual, variances.noise, rng));
        }
        candidate.log_prior = if ratio > 0.0 { prior.log_density(candidate) } else { f64::NEG_INFINITY };
        let is_possible = candidate.log_prior > f64::NEG_INFINITY;
        for at in split..if is_possible { tree.splits.len().max(candidate.splits.len()) } else { 0 } {
            let is_new = candidate.splits.get(at).is_some_and(|new| new.halves.is_none());
            // Without the steps that only one of them has, both trees leave the same residual.
            if let Some(old) =
                tree.splits.get_mut(at).filter(|_| is_new || (kind, at) == (Move::Prune, split))
            {
                residual.add(old.rows(old.lighter()), std::mem::take(&mut old.step));
                own[0].extend(old.halves);
            }
            if is_new {
                let lighter = residual.divide(simd, candidate, at);
                residual.want(lighter);
                own[1].push(lighter.halves);
            }
        }
        residual.measure(simd);
        let old = leaves[0].weigh(simd, tree, residual, variances);
        let is_taken = is_possible && {
            let new = leaves[1].weigh(simd, candidate, residual, variances);
            // Both sides of the test, that a uniform is under the odds, are squared.
            let needed = old.exponent - new.exponent + 2.0 * (tree.log_prior - candidate.log_prior);
            let uniform = 1.0 - rng.unit();
            ln_exceeds(ratio * ratio * new.factor / (old.factor * uniform * uniform), needed)
        };
        if is_taken {
            std::mem::swap(tree, candidate);
        }
        residual.release(&own[usize::from(!is_taken)]);
        own.iter_mut().for_each(Vec::clear);
        leaves[usize::from(is_taken)].draw(simd, tree, residual, variances, rng);
        (kind, is_taken)
    }
}
