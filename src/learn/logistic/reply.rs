//! What partitions tell the client, and how the replies of several join into one.

use serde::{Deserialize, Serialize};

use super::design::middles;
use super::entries::Link;
use super::passes::Answer;
use super::unordered::Unordered;
use crate::data::Usage;
use crate::error::ensure;
use crate::linalg::add_scaled;
use crate::{Error, Result, wire};

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// Each class's weight too. It alone depends on the order of joining.
    Usage(Usage, Vec<f64>),
    Counts(Counts),
    Outline(Outline),
    Sums(Sums),
}

/// What decides the columns.
#[derive(Serialize, Deserialize)]
pub struct Counts {
    /// None if the table is sparse.
    pub dense_terms: Option<Vec<usize>>,
    /// For each term, how many rows have it as an entry.
    pub counts: Vec<u32>,
    /// Each term that one row has, and that row's place among all.
    pub lone: Vec<(u32, usize)>,
}

/// What the client needs of partitions whose columns are arranged.
#[derive(Default, Serialize, Deserialize)]
pub struct Outline {
    pub entries: usize,
    /// Those of the merged columns.
    pub links: Vec<Link>,
    /// The dense values of the rows that give the rough centres.
    pub taken: Vec<f64>,
    /// What [`conclude_outline`] makes of those rows.
    pub middles: Vec<(f64, f64)>,
}

/// Answers joined so that it does not matter which worker has which partition.
#[derive(Default, Serialize, Deserialize)]
pub struct Sums {
    sums: Vec<Vec<Unordered>>,
    maxima: Vec<f64>,
}

impl Sums {
    /// Whatever either side lacks counts as nothing.
    pub fn add<T: Into<Unordered>>(&mut self, sums: Vec<Vec<T>>, maxima: Vec<f64>) {
        self.sums.resize_with(sums.len().max(self.sums.len()), Vec::new);
        for (ours, theirs) in self.sums.iter_mut().zip(sums) {
            ours.resize(theirs.len(), Unordered::default());
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| ours.add(theirs.into()));
        }
        self.maxima.resize(maxima.len().max(self.maxima.len()), f64::NEG_INFINITY);
        self.maxima.iter_mut().zip(maxima).for_each(|(ours, theirs)| *ours = ours.max(theirs));
    }

    pub fn into_answer(self) -> Answer {
        let values = |sums: Vec<Unordered>| sums.iter().map(|sum| sum.value()).collect();
        Answer { sums: self.sums.into_iter().map(values).collect(), maxima: self.maxima, by_tile: Vec::new() }
    }
}

pub fn out_of_turn() -> Error {
    Error::Invalid("A message does not fit its turn. Install the same weald on every worker.".into())
}

impl Reply {
    pub fn of_all(replies: &[impl AsRef<[u8]>]) -> Result<Self> {
        let mut replies = replies.iter().map(|reply| wire::read::<Self>(reply.as_ref()));
        let first = replies.next().ok_or_else(out_of_turn)??;
        replies.try_fold(first, |all, reply| all.join(reply?))
    }

    fn join(mut self, other: Self) -> Result<Self> {
        match (&mut self, other) {
            (Self::Usage(usage, totals), Self::Usage(their_usage, their_totals)) => {
                usage.join(their_usage);
                add_scaled(totals, 1.0, &their_totals);
            }
            (Self::Counts(ours), Self::Counts(theirs)) => {
                ensure!(
                    ours.dense_terms == theirs.dense_terms,
                    "Some partitions of X are sparse and others dense. Make them all one or the other."
                );
                let counts = ours.counts.iter_mut().zip(theirs.counts);
                counts.for_each(|(ours, theirs)| *ours = ours.saturating_add(theirs));
                ours.lone.extend(theirs.lone);
                ours.lone.retain(|&(term, _)| ours.counts[term as usize] == 1);
            }
            (Self::Outline(ours), Self::Outline(theirs)) => {
                ours.entries += theirs.entries;
                ours.links.extend(theirs.links);
                ours.taken.extend(theirs.taken);
            }
            (Self::Sums(ours), Self::Sums(theirs)) => ours.add(theirs.sums, theirs.maxima),
            _ => return Err(out_of_turn()),
        }
        Ok(self)
    }
}

/// One reply that stands for several to the same request.
pub fn join_replies(replies: &[&[u8]]) -> Result<Vec<u8>> {
    Reply::of_all(replies).map(|reply| wire::write(&reply))
}

/// The outline of all partitions, with no row left in it.
pub fn conclude_outline(replies: &[&[u8]]) -> Result<Vec<u8>> {
    let Reply::Outline(mut outline) = Reply::of_all(replies)? else { return Err(out_of_turn()) };
    outline.middles = middles(&std::mem::take(&mut outline.taken));
    Ok(wire::write(&Reply::Outline(outline)))
}
