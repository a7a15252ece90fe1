//! The client's side of a fit on partitions.
//!
//! Invariant: the terms, columns, centres and sampled rows are those of one table of all the rows,
//! so the solvers take the steps of a local fit, rounding aside.

use std::sync::Arc;

use serde::Serialize;

use super::design::Design;
use super::entries::Plan;
use super::likelihood::{Likelihood, Source};
use super::matrix::Extent;
use super::partition::{Arrangement, Order, Question};
use super::passes::Request;
use super::reply::{Counts, Reply, out_of_turn};
use super::sample::Classes;
use super::{Logistic, LogisticFit, Penalty, begin, ensure_room};
use crate::data::{Agreement, Numbers, Terms};
use crate::model::Coefficients;
use crate::{Exec, Result, wire};

/// Carries requests to every [`super::partitioned::Partition`]. Replies may come joined by [`super::partitioned::join_replies`].
pub trait Cluster: Sync {
    /// The rows with weight in all partitions.
    fn rows(&self) -> usize;

    /// The replies of [`super::partitioned::Partition::survey`], in the order of the rows.
    fn survey(&self, request: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Has [`super::partitioned::Partition::new`] make what [`Self::ask`] goes to.
    fn arrange(&self, request: &[u8]) -> Result<()>;

    /// The replies of [`super::partitioned::Partition::reply`], in any order and grouping.
    fn ask(&self, request: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// As [`Self::ask`], but the replies have rows, so the cluster makes them into one with
    /// [`super::partitioned::conclude_outline`].
    fn outline(&self, request: &[u8]) -> Result<Vec<Vec<u8>>>;
}

fn exchange(message: &impl Serialize, send: impl FnOnce(&[u8]) -> Result<Vec<Vec<u8>>>) -> Result<Reply> {
    Reply::of_all(&send(&wire::write(message))?)
}

impl Logistic {
    /// As [`Self::fit`] on all the rows, but for an L1 penalty on more than [`super::MOST_COEFFICIENTS`].
    pub fn fit_partitions(
        &self,
        cluster: &impl Cluster,
        agreement: &Agreement,
        penalty: Penalty,
        start: Option<&Coefficients>,
        exec: &Exec,
    ) -> Result<LogisticFit> {
        let weight_unit = agreement.sizes.weight_unit();
        self.check(&[penalty], weight_unit)?;
        let question = Question::Usage { fill_missing: self.fill_missing };
        let Reply::Usage(usage, totals) = exchange(&question, |request| cluster.survey(request))? else {
            return Err(out_of_turn());
        };
        let classes = &Classes::new(totals);
        classes.check()?;
        let terms = Arc::new(Terms::of(&agreement.schema, &usage, self.reference(&[penalty])));
        ensure_room(0, classes.present.len(), &terms)?;
        let mut design = self.arrange(cluster, &terms, classes, penalty.is_ridge())?;
        let ask = |centres: &[f64], request: Request| {
            exec.check()?;
            match exchange(&Order::Pass(centres.into(), request), |request| cluster.ask(request))? {
                Reply::Sums(sums) => Ok(sums.into_answer()),
                _ => Err(out_of_turn()),
            }
        };
        let source = Source::Partitions(&ask);
        let start = begin(&mut design, (classes, source), &terms, start, exec)?;
        self.finish(
            Likelihood { design: &design, classes, source, exec },
            &terms,
            weight_unit,
            penalty,
            start,
        )
    }

    /// Agrees on the columns, and has the partitions arrange their rows by them.
    fn arrange(
        &self,
        cluster: &impl Cluster,
        terms: &Arc<Terms>,
        classes: &Classes,
        merge: bool,
    ) -> Result<Design> {
        let (rows, question) = (cluster.rows(), Question::Counts { terms: terms.clone(), merge });
        let Reply::Counts(Counts { dense_terms, counts, lone }) =
            exchange(&question, |request| cluster.survey(request))?
        else {
            return Err(out_of_turn());
        };
        let (plan, mut links) = Plan::new(dense_terms, &counts, rows, merge);
        let mut merged: Vec<usize> = lone.into_iter().map(|(_, place)| place).collect();
        merged.sort_unstable();
        merged.dedup();
        let arrangement = Arrangement { terms: terms.clone(), classes: classes.clone(), plan, merged };
        cluster.arrange(&wire::write(&arrangement))?;
        let Reply::Outline(mut outline) =
            exchange(&Order::Outline(rows), |request| cluster.outline(request))?
        else {
            return Err(out_of_turn());
        };
        outline.links.sort_unstable_by_key(|link| (link.column, link.term));
        links.extend(outline.links);
        let (columns, dense_terms) = (arrangement.columns(), arrangement.plan.dense_terms);
        let extent =
            Extent { rows, width: Numbers::width_for(dense_terms.len()), columns, entries: outline.entries };
        Ok(Design::new(extent, (terms.count(), dense_terms, links), self.intercept(), &outline.middles))
    }
}
