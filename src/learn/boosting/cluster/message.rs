//! What the driver asks of the pieces, and what they answer.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::data::Target;
use crate::data::codes::Codes;
use crate::grow::binned::Batch;
use crate::grow::screen::{Column, Signal, screen};
use crate::learn::boosting::leaves::LeafScales;
use crate::model::Splits;
use crate::rng::Rng;
use crate::{Exec, Result};

/// What levels are weighed against.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Against {
    Target(Signal),
    Gradient(usize),
}

/// Each acts on the training rows, and replies with what its comment says.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Step {
    /// Each class's weight; or the weight, the mean and the lowest of the values.
    Describe,
    /// The sums of the weights and of the weighted signal.
    Totals(Against),
    /// For each of these columns, each level's moments about those totals.
    Moments(Against, [f64; 2], Vec<usize>),
    /// The target and the codes of some rows, which [`Request::conclude`] turns into signs.
    Screen(Screening),
    /// Sets all scores to a baseline.
    Start(Vec<f64>),
    /// Draws this many of all the rows.
    Sample(usize, Rng),
    /// Each output's extent.
    Differentiate,
    /// The sums of its filled nodes.
    Grow(Batch),
    /// For an output, the sums of the nodes that are its leaves.
    Leaves(usize, Vec<usize>, LeafScales),
    /// Adds a tree's leaf values to an output's scores, those of held-out rows too.
    Add(usize, Splits, Vec<f64>),
    /// The sums of the losses, and then those of the held-out rows.
    Losses,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Screening {
    /// Among all the training rows.
    pub rows: Vec<u32>,
    /// Each one's codes, and its levels if it splits by subsets of them.
    pub columns: Vec<(usize, Option<usize>)>,
    pub doubted: Vec<usize>,
    pub signals: Vec<Signal>,
    pub classes: Option<usize>,
}

impl Screening {
    fn signs(&self, sample: &[f64], exec: &Exec) -> Result<Vec<i64>> {
        let column = |at: usize| sample.iter().skip(at).step_by(1 + self.columns.len()).copied();
        let whole = |at| column(at).map(|code| code as u32).collect();
        let target = match self.classes {
            Some(classes) => Target::classes(whole(0), classes),
            None => Target::values(column(0).collect()),
        };
        let codes: Vec<_> = (1..=self.columns.len()).map(|at| Codes::dense(whole(at))).collect();
        let columns =
            codes.iter().zip(&self.columns).map(|(codes, &(count, levels))| Column { codes, count, levels });
        let columns: Vec<_> = columns.collect();
        let signs = screen(&columns, &self.doubted, (&target, &self.signals), self.rows.len(), exec)?;
        Ok(signs.into_iter().map(i64::from).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Request<'a> {
    /// The last request that a piece must have served, or None to begin from `replayed`.
    pub(super) after: Option<u64>,
    pub(super) number: u64,
    pub(super) replayed: Cow<'a, [Step]>,
    pub(super) steps: Cow<'a, [Step]>,
}

impl Request<'_> {
    /// Whether it is the first, or the first since a piece was lost.
    pub fn starts_over(&self) -> bool {
        self.after.is_none()
    }

    /// Whether its answer has rows, and so must be concluded before it leaves the cluster.
    pub fn gathers_rows(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Screen(_)))
    }

    /// Replaces any rows in the answer of all pieces by what they say.
    pub fn conclude(&self, Answer(mut replies): Answer, exec: &Exec) -> Result<Answer> {
        for (step, reply) in self.steps.iter().zip(replies.iter_mut().flatten()) {
            if let Step::Screen(screening) = step {
                let integers =
                    screening.signs(&reply.by_piece().flatten().copied().collect::<Vec<_>>(), exec)?;
                *reply = Reply { integers, floats: Vec::new() };
            }
        }
        Ok(Answer(replies))
    }
}

/// A reply to each step, or None if a piece has missed a request.
#[derive(Serialize, Deserialize)]
pub struct Answer(pub(super) Option<Vec<Reply>>);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    /// Summed over the pieces.
    pub integers: Vec<i64>,
    /// Kept apart, with their pieces' numbers, because their sum depends on its order.
    pub floats: Vec<(usize, Vec<f64>)>,
}

impl Answer {
    pub fn join(self, other: Self) -> Self {
        let join = |(ours, theirs): (Vec<Reply>, Vec<Reply>)| {
            ours.into_iter().zip(theirs).map(Reply::join).collect()
        };
        Self(self.0.zip(other.0).map(join))
    }
}

impl Reply {
    fn join((mut ours, theirs): (Self, Self)) -> Self {
        ours.integers.resize(ours.integers.len().max(theirs.integers.len()), 0);
        ours.integers
            .iter_mut()
            .zip(theirs.integers)
            .for_each(|(ours, theirs)| *ours = ours.wrapping_add(theirs));
        ours.floats.extend(theirs.floats);
        ours
    }

    pub fn by_piece(&mut self) -> impl Iterator<Item = &[f64]> {
        self.floats.sort_unstable_by_key(|floats| floats.0);
        self.floats.iter().map(|floats| &floats.1[..]).filter(|floats| !floats.is_empty())
    }

    pub fn sums(mut self) -> Vec<f64> {
        let mut sums = Vec::new();
        for floats in self.by_piece() {
            sums.resize(floats.len(), 0.0);
            sums.iter_mut().zip(floats).for_each(|(sum, value)| *sum += value);
        }
        sums
    }
}
