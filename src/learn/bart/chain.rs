//! One Markov chain: its state, and the loop of sweeps.

use serde::{Deserialize, Serialize};

use super::Bart;
use super::design::{Design, by_slot, flat};
use super::leaves::Variances;
use super::moves::Move;
use super::outcome::{Outcome, draw_latents};
use super::prior::{Shares, TreePrior};
use super::record::{Notes, Recorder};
use super::residual::Residual;
use super::step::Stepper;
use super::tree::Tree;
use crate::error::ensure;
use crate::kernel::bitmap::{Floats, slot};
use crate::model::posterior::{Draws, Rule};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Result, dispatch};

/// The residual is worked out afresh this often, so that its rounding errors do not pile up.
const SWEEPS_PER_REFRESH: usize = 128;
/// Rows visited between looks at whether to stop.
const ROWS_PER_CHECK: usize = 1 << 22;
/// Draws that are noted before they are recorded, while the chain goes on.
const DRAWS_PER_NOTES: usize = 32;
/// How many training rows have their draws kept for diagnostics.
pub const WATCHED_ROWS: usize = 32;

/// A tree's base, and each of its splits' node, rule and step.
type Resting = (f64, Vec<(u32, Rule, f32)>);

/// All that a chain needs in order to go on, and what it has to say of its own progress.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct State {
    sweeps: usize,
    pub(super) trees: Vec<Resting>,
    variance: f64,
    shares: Option<Shares>,
    concentration: f64,
    /// For each move since burn-in, how often it was tried and taken.
    pub(super) moves: [[u64; 2]; Move::ALL.len()],
    /// For each draw, the sum of trees at rows spread evenly over the training table.
    pub(super) watched: Vec<[f32; WATCHED_ROWS]>,
}

impl State {
    /// Whether one that came from outside can go on after these `sweeps`.
    pub(super) fn is_sound(&self, sweeps: usize, learns_shares: bool) -> bool {
        let is_tree = |(_, splits): &Resting| {
            let mut is_split = vec![false; 2 * splits.len()];
            let mut nodes = splits.iter().map(|split| split.0 as usize).enumerate();
            nodes.all(|(at, node)| node <= 2 * at && !std::mem::replace(&mut is_split[node], true))
        };
        self.sweeps == sweeps
            && self.trees.iter().all(is_tree)
            && (!learns_shares || (self.concentration > 0.0 && self.concentration.is_normal()))
            && self.shares.as_ref().is_none_or(Shares::is_sound)
    }

    /// Whether its rules are ones that these columns offer.
    fn suits(&self, design: &Design) -> bool {
        let is_offered = |rule: &Rule| {
            design.columns.get(rule.column as usize).is_some_and(|column| match (column.cuts, &rule.levels) {
                (Some(cuts), None) => rule.cut < cuts,
                (None, Some(set)) => rule.cut == 0 && set.len() == column.binned.missing as usize / 8 + 1,
                _ => false,
            })
        };
        self.trees.iter().flat_map(|tree| &tree.1).all(|split| is_offered(&split.1))
            && self.shares.as_ref().is_none_or(|shares| shares.len() == design.columns.len())
    }
}

/// What the chains of one sum of trees share.
pub struct Problem<'a> {
    pub design: &'a Design,
    pub outcome: Outcome,
    pub leaf_variance: f64,
}

struct Chain<'a> {
    problem: &'a Problem<'a>,
    state: State,
    trees: Vec<Tree>,
    /// What the trees are fitted to: the values, or the latest latent ones.
    targets: Vec<Floats>,
    residual: Residual<'a>,
    stepper: Stepper<'a>,
    /// The trees whose structure has changed since the last draw.
    changed: Vec<bool>,
}

/// Runs a chain until it has the draws that `settings` asks for.
pub fn run(
    settings: &Bart,
    problem: &Problem,
    seed: u64,
    earlier: Option<(State, Draws)>,
    exec: &Exec,
) -> Result<(State, Draws)> {
    ensure!(
        earlier.as_ref().is_none_or(|(state, _)| state.suits(problem.design)),
        "This model's chains are damaged, and cannot go on. Set warm_start=False."
    );
    let (state, draws) = earlier.map_or((None, Draws::default()), |(state, draws)| (Some(state), draws));
    let (mut chain, mut recorder) =
        (Chain::new(settings, problem, state), Recorder::new(draws, settings.trees));
    let [mut notes, mut noted] = [Notes::default(), Notes::default()];
    chain.refresh();
    while chain.state.sweeps < settings.sweeps() {
        let is_shared = noted.len() > 0;
        let mut sample = || chain.advance(settings, seed, &mut notes, exec);
        let mut record = || {
            recorder.record(&mut noted, problem.design);
            Ok(())
        };
        let jobs: [&mut (dyn FnMut() -> Result<()> + Send); 2] = [&mut sample, &mut record];
        exec.map_if(is_shared, jobs, |job, _| job()).into_iter().collect::<Result<()>>()?;
        std::mem::swap(&mut notes, &mut noted);
    }
    recorder.record(&mut noted, problem.design);
    let rest = |tree: Tree| {
        (tree.base, tree.splits.into_iter().map(|split| (split.node, split.rule, split.step)).collect())
    };
    let trees = chain.trees.into_iter().map(rest).collect();
    Ok((State { trees, shares: chain.stepper.prior.shares, ..chain.state }, recorder.finish()))
}

/// Burn-in starts with the noise's variance inflated, as if there were a hundred rows, and has
/// cooled by its last fifth. Otherwise the first few trees grow deep to explain everything, and stay so.
fn heat(problem: &Problem, sweep: usize, burn: usize) -> f64 {
    let remaining = 1.0 - 1.25 * sweep as f64 / burn as f64;
    // Latent values start near the fit, so they need none.
    let is_hot = remaining > 0.0 && matches!(problem.outcome, Outcome::Gaussian { .. });
    if is_hot { (problem.design.rows as f64 / 100.0).max(1.0).powf(remaining) } else { 1.0 }
}

impl<'a> Chain<'a> {
    fn new(settings: &Bart, problem: &'a Problem, earlier: Option<State>) -> Self {
        let (design, prior) = (problem.design, &settings.prior);
        let (values, variance) = match &problem.outcome {
            Outcome::Gaussian { values, estimate, .. } => (&values[..], estimate * estimate),
            Outcome::Probit { .. } => (&[][..], 1.0),
        };
        let mut state = earlier.unwrap_or_else(|| {
            let (trees, concentration) = (
                vec![Resting::default(); settings.trees],
                prior.sparsity.map_or(0.0, |sparsity| sparsity.start()),
            );
            State { trees, variance, concentration, ..State::default() }
        });
        let mut residual = Residual::new(design);
        let mut tree_prior = TreePrior::new(design, prior.alpha, prior.beta, prior.max_depth);
        tree_prior.shares = state.shares.take();
        let wake = |(base, splits): Resting| {
            let mut tree = Tree { base, ..Tree::default() };
            for (at, (node, rule, step)) in splits.into_iter().enumerate() {
                tree.grow(node as usize, rule);
                tree.splits[at].step = step;
                dispatch!(simd => residual.divide(simd, &mut tree, at));
            }
            Tree { log_prior: tree_prior.log_density(&tree), ..tree }
        };
        let trees = state.trees.drain(..).map(wake).collect();
        Self {
            problem,
            state,
            trees,
            targets: by_slot(design.rows, values.iter().copied()),
            residual,
            stepper: Stepper::new(design, tree_prior, settings.mix),
            changed: vec![true; settings.trees],
        }
    }

    /// Sweeps until the notes are full or the chain has ended.
    fn advance(&mut self, settings: &Bart, seed: u64, notes: &mut Notes, exec: &Exec) -> Result<()> {
        let columns = self.problem.design.columns.len();
        while self.state.sweeps < settings.sweeps() && notes.len() < DRAWS_PER_NOTES {
            let sweep = self.state.sweeps;
            let rng = &mut Rng::new(seed, Purpose::Sweep, sweep);
            if sweep == settings.burn {
                self.state.moves = Default::default();
            }
            if sweep.is_multiple_of(SWEEPS_PER_REFRESH) {
                self.refresh();
            }
            self.sweep(heat(self.problem, sweep, settings.burn), rng, exec)?;
            // Shares learned from trees that have yet to find the signal could starve it for good.
            if let Some(sparsity) =
                settings.prior.sparsity.filter(|_| 2 * sweep >= settings.burn && columns > 0)
            {
                sparsity.update(
                    &mut self.trees,
                    columns,
                    &mut self.stepper.prior,
                    &mut self.state.concentration,
                    rng,
                );
            }
            if sweep >= settings.burn && (sweep + 1 - settings.burn).is_multiple_of(settings.thin) {
                self.note(notes);
            }
            self.state.sweeps += 1;
            exec.advance(None);
        }
        Ok(())
    }

    fn refresh(&mut self) {
        dispatch!(simd => self.residual.settle(simd, |residuals| residuals.copy_from_slice(flat(&self.targets))));
        for tree in &self.trees {
            self.residual.add_to_all(-tree.base);
            tree.splits.iter().for_each(|split| self.residual.add(split.rows(split.lighter()), -split.step));
        }
    }

    fn sweep(&mut self, heat: f64, rng: &mut Rng, exec: &Exec) -> Result<()> {
        let Self { problem: Problem { design, outcome, leaf_variance }, state, residual, stepper, .. } = self;
        if let Outcome::Probit { positive, offset } = outcome {
            let targets = bytemuck::cast_slice_mut(&mut self.targets);
            dispatch!(simd => residual.settle(simd, |residuals| draw_latents(positive, *offset, design, targets, residuals, rng)));
        }
        let variances =
            Variances { noise: heat * state.variance, prior_weight: heat * state.variance / *leaf_variance };
        let batch = ROWS_PER_CHECK.div_ceil(design.rows.max(1024));
        for (trees, changed) in self.trees.chunks_mut(batch).zip(self.changed.chunks_mut(batch)) {
            exec.check()?;
            dispatch!(simd => for (tree, changed) in trees.iter_mut().zip(changed) {
                let (kind, is_taken) = stepper.step(simd, tree, residual, variances, rng);
                state.moves[kind as usize][0] += 1;
                state.moves[kind as usize][1] += u64::from(is_taken);
                *changed |= is_taken;
            });
        }
        dispatch!(simd => {
            residual.settle(simd, |_| ());
            if let Outcome::Gaussian { freedom, scale, .. } = *outcome {
                state.variance = (freedom * scale + residual.squares()) / (2.0 * rng.gamma((freedom + design.rows as f64) / 2.0));
            }
        });
        Ok(())
    }

    fn note(&mut self, notes: &mut Notes) {
        let design = self.problem.design;
        notes.take(&self.trees, &mut self.changed, self.state.variance.sqrt());
        if design.rows > 0 {
            self.state.watched.push(std::array::from_fn(|at| {
                let row = (2 * at + 1) * design.rows / (2 * WATCHED_ROWS);
                flat(&self.targets)[slot(row)] - self.residual.get(row)
            }));
        }
    }
}
