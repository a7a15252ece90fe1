//! Sends steps to the pieces, and keeps those that a lost piece would need.

use super::message::{Answer, Reply, Request, Step};
use crate::Result;

/// The caller's transport.
pub trait Cluster {
    /// Has every piece serve the request, and joins their answers. A piece may have been made
    /// anew since the last one.
    fn ask(&mut self, request: &Request) -> Result<Answer>;
}

pub struct Journal<'a> {
    cluster: &'a mut dyn Cluster,
    /// The steps that bring a new piece to where the others are.
    kept: Vec<Step>,
    unsent: Vec<Step>,
    requests: u64,
}

impl<'a> Journal<'a> {
    pub fn new(cluster: &'a mut dyn Cluster) -> Self {
        Self { cluster, kept: Vec::new(), unsent: Vec::new(), requests: 0 }
    }

    /// The step goes with the next request. Returns its place there.
    pub(super) fn tell(&mut self, step: Step) -> usize {
        self.unsent.push(step);
        self.unsent.len() - 1
    }

    pub(super) fn ask(&mut self, step: Step) -> Result<Reply> {
        self.tell(step);
        Ok(self.send()?.pop().expect("a reply to each step"))
    }

    /// The replies to the steps told so far.
    pub(super) fn send(&mut self) -> Result<Vec<Reply>> {
        let mut after = (self.requests > 0).then_some(self.requests);
        let replies = loop {
            self.requests += 1;
            let replayed = if after.is_some() { &[] } else { &self.kept[..] };
            let request = Request {
                after,
                number: self.requests,
                replayed: replayed.into(),
                steps: (&self.unsent).into(),
            };
            match self.cluster.ask(&request)?.0 {
                Some(replies) => break replies,
                None => after = None,
            }
        };
        std::mem::take(&mut self.unsent).into_iter().for_each(|step| self.keep(step));
        Ok(replies)
    }

    fn keep(&mut self, mut step: Step) {
        // Only the steps since the last of a kind can be outdated, so the journal is not read whole.
        let mut forget = |is_outdated: fn(&Step) -> bool, since: fn(&Step) -> bool| {
            let latest = self.kept.split_off(self.kept.iter().rposition(since).unwrap_or(0));
            self.kept.extend(latest.into_iter().filter(|step| !is_outdated(step)));
        };
        let differentiates = |step: &Step| matches!(step, Step::Differentiate);
        let samples = |step: &Step| matches!(step, Step::Sample(..));
        match &mut step {
            Step::Describe | Step::Totals(_) | Step::Moments(..) | Step::Screen(_) | Step::Losses => return,
            // A piece that has not marked its leaves takes its rows down the finished tree.
            Step::Leaves(..) => return,
            Step::Start(_) => {}
            Step::Sample(..) => forget(samples, samples),
            Step::Differentiate => forget(differentiates, differentiates),
            Step::Grow(batch) => batch.filled.clear(),
            Step::Add(..) => {
                forget(|step| matches!(step, Step::Grow(_)), |step| matches!(step, Step::Add(..)))
            }
        }
        self.kept.push(step);
    }
}
