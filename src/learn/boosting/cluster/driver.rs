//! Boosting's rounds on pieces. The driver sees sums, and never a row.

use std::borrow::Cow;

use super::Plan;
use super::journal::{Cluster, Journal};
use super::message::{Against, Reply, Screening, Step};
use crate::data::bins::{Bins, Edges};
use crate::data::{Schema, Target};
use crate::grow::binned::{Batch, Grower, Memory, WEIGHED_OUTPUTS};
use crate::grow::evidence::Evidence;
use crate::grow::screen::{Signal, screened_rows};
use crate::kernel::math::sum;
use crate::kernel::quantize::Extent;
use crate::learn::boosting::leaves::LeafScales;
use crate::learn::boosting::scores::{check_finite, join_extents, mean_losses, sample_size};
use crate::learn::boosting::trees::{finish, newton_steps};
use crate::learn::boosting::{Boosting, History, Rounds, Trees};
use crate::loss::{Objective, Units};
use crate::model::{Impurity, Tree};
use crate::rng::{Purpose, Rng};
use crate::{Exec, Model, Result};

impl Plan {
    /// `settings` and `edges` are those of the plan and its pieces. `classes` is None in regression.
    pub fn fit(
        &self,
        (settings, classes): (&Boosting, Option<usize>),
        edges: Vec<Edges>,
        cluster: &mut dyn Cluster,
        exec: &Exec,
    ) -> Result<(Model, History)> {
        let Trees::Histogram(trees) = &settings.trees else { unreachable!("a plan refuses others") };
        let (schema, sizes, mut journal) =
            (&self.agreement.schema, self.agreement.sizes, Journal::new(cluster));
        let (target, weights) = summary(journal.ask(Step::Describe)?, classes);
        settings.check(schema, &target)?;
        let (units, total_weight) = (self.loss.units(sizes.target_unit()), sum(&weights));
        let objective =
            Objective::new((self.loss, &[]), &target, sizes.target_unit() / units.score, Some(&weights))?;
        let bins = Bins { rows: self.training_rows(), edges, columns: Vec::new() };
        let evidence = gather(&mut journal, (&bins, schema), &target)?;
        let rules = trees.rules(&objective, total_weight / bins.rows as f64, (units, sizes.weight_unit()));
        let (grower, memory) =
            Grower::with_evidence(Cow::Borrowed(&bins), schema.features(), evidence, rules, exec)?;
        let (baseline, link) = (objective.baseline(), objective.link());
        let mut model = Model::new(
            schema.clone(),
            Impurity::default(),
            baseline.iter().map(|score| score * units.score).collect(),
            link,
        );
        let (outputs, mut history) = (baseline.len(), History::default());
        journal.tell(Step::Start(baseline));
        let total_weight = sizes.is_weighted().then_some(total_weight);
        let mut driver = Driver {
            plan: self,
            settings,
            journal,
            bins: &bins,
            grower,
            memory,
            units,
            total_weight,
            extents: vec![Extent::default(); outputs],
            round: 0,
            sampled: None,
            differentiated: None,
            root: Root::default(),
            exec,
        };
        settings.boost(&mut driver, &mut model, &mut history, exec)?;
        Ok((model, history))
    }
}

/// A few weighted rows with the baseline of the whole target, and its lowest value.
fn summary(mut described: Reply, classes: Option<usize>) -> (Target, Vec<f64>) {
    if let Some(classes) = classes {
        return (Target::classes((0..classes as u32).collect(), classes), described.sums());
    }
    let (values, weights) =
        described.by_piece().flat_map(|piece| [(piece[1], piece[0]), (piece[2], 0.0)]).unzip();
    (Target::values(values), weights)
}

/// Each level's moments, for each of `columns`.
fn ask_moments(
    journal: &mut Journal,
    against: Against,
    bins: &Bins,
    columns: &[usize],
) -> Result<Vec<Vec<[f64; 5]>>> {
    let totals = journal.ask(Step::Totals(against))?.sums();
    let sums = journal.ask(Step::Moments(against, [totals[0], totals[1]], columns.to_vec()))?.sums();
    let mut levels = sums.as_chunks().0.iter().copied();
    Ok(columns
        .iter()
        .map(|&column| levels.by_ref().take(bins.edges[column].missing_bin() + 1).collect())
        .collect())
}

/// Like [`Evidence::gather`].
fn gather(
    journal: &mut Journal,
    (bins, schema): (&Bins, &Schema),
    summary: &Target,
) -> Result<Vec<Option<Box<Evidence>>>> {
    let columns: Vec<_> =
        bins.edges.iter().map(|edges| (edges.missing_bin() + 1, edges.levels(schema))).collect();
    let unordered: Vec<_> =
        columns.iter().enumerate().filter_map(|(at, column)| Some((at, column.1?))).collect();
    let (places, signals) = (Vec::from_iter(unordered.iter().map(|column| column.0)), Signal::all(summary));
    let mut weighed = Vec::new();
    for &signal in signals.iter().filter(|_| !places.is_empty()) {
        for (at, moments) in ask_moments(journal, Against::Target(signal), bins, &places)?.iter().enumerate()
        {
            if at == weighed.len() {
                weighed.push(Evidence::doubted(moments.iter().map(|level| level[0] as u32).collect()));
            }
            weighed[at].judge(moments);
        }
    }
    Evidence::settle(columns.len(), unordered, weighed, bins.rows, |doubted| {
        let (rows, classes) = (screened_rows(bins.rows, columns.len()), summary.class_counts().pop());
        let screening =
            Screening { rows, columns: columns.clone(), doubted: doubted.to_vec(), signals, classes };
        Ok(journal.ask(Step::Screen(screening))?.integers.iter().map(|&sign| sign != 0).collect())
    })
}

/// The root of a round's first tree. Its scales follow from the gradients of all pieces, but seldom
/// change, so it is filled at the last ones in the round trip that makes the gradients.
#[derive(Default)]
struct Root {
    last: Option<Batch>,
    /// Whether the one before had the same scales.
    is_steady: bool,
    sums: Option<Vec<i64>>,
}

impl Root {
    fn guess(&self) -> Option<Batch> {
        self.last.clone().filter(|_| self.is_steady)
    }

    /// The sums of `batch`, if it was guessed.
    fn claim(&mut self, batch: &Batch) -> Option<Vec<i64>> {
        if !batch.begins_tree || batch.output > 0 {
            return None;
        }
        self.is_steady = self.last.replace(batch.clone()).as_ref() == Some(batch);
        self.sums.take().filter(|_| self.is_steady)
    }
}

struct Driver<'a, 'cluster> {
    plan: &'a Plan,
    settings: &'a Boosting,
    journal: Journal<'cluster>,
    bins: &'a Bins,
    grower: Grower<'a>,
    memory: Memory,
    units: Units,
    /// If rows have weights.
    total_weight: Option<f64>,
    extents: Vec<Extent>,
    /// The round whose trees come next, and the last ones that the pieces were prepared for.
    round: usize,
    sampled: Option<usize>,
    differentiated: Option<usize>,
    root: Root,
    exec: &'a Exec<'a>,
}

impl Driver<'_, '_> {
    /// Readies the pieces for the round, and returns the replies to the steps told before.
    fn differentiate(&mut self) -> Result<Vec<Reply>> {
        self.prepare(self.round);
        self.journal.tell(Step::Differentiate);
        let guessed = self.root.guess().map(|batch| self.journal.tell(Step::Grow(batch)));
        let mut replies = self.journal.send()?;
        self.root.sums = guessed.map(|at| replies.remove(at).integers);
        let extent = |&[a, b, c, d]: &[f64; 4]| Extent { largest: [a, b], total: [c, d] };
        let mut last = replies.pop().expect("a reply to each step");
        self.extents = join_extents(
            self.extents.len(),
            last.by_piece().map(|piece| piece.as_chunks().0.iter().map(extent)),
        );
        self.differentiated = Some(self.round);
        Ok(replies)
    }
}

impl Rounds for Driver<'_, '_> {
    fn prepare(&mut self, round: usize) {
        let Boosting { subsample, seed, .. } = *self.settings;
        if subsample < 1.0 && self.sampled.replace(round) != Some(round) {
            let rng = Rng::new(seed, Purpose::Subsample, round);
            self.journal.tell(Step::Sample(sample_size(subsample, self.bins.rows), rng));
        }
    }

    fn begin_round(&mut self) -> Result<()> {
        if self.differentiated != Some(self.round) {
            self.differentiate()?;
        }
        self.round += 1;
        check_finite(&self.extents)
    }

    fn weigh_levels(&mut self) -> Result<()> {
        for output in 0..self.extents.len().min(WEIGHED_OUTPUTS) {
            let open = self.memory.evidence.iter_mut().enumerate();
            let (columns, open): (Vec<_>, Vec<_>) = open
                .filter_map(|(at, evidence)| Some((at, evidence.as_mut().filter(|it| it.is_open())?)))
                .unzip();
            if !columns.is_empty() {
                let moments = ask_moments(&mut self.journal, Against::Gradient(output), self.bins, &columns)?;
                open.into_iter().zip(moments).for_each(|(evidence, moments)| evidence.judge(&moments));
            }
        }
        Ok(())
    }

    fn add_tree(&mut self, output: usize, rng: Rng) -> Result<(Tree, Option<Tree>)> {
        let (extent, held, journal) = (&self.extents[output], self.plan.rows_in_a_cell(), &mut self.journal);
        let mut ask = |batch: Batch| {
            if let Some(sums) = self.root.claim(&batch) {
                return Ok(sums);
            }
            if batch.filled.is_empty() {
                journal.tell(Step::Grow(batch));
                return Ok(Vec::new());
            }
            Ok(journal.ask(Step::Grow(batch))?.integers)
        };
        let (mut grown, nodes) =
            self.grower.grow_remotely((&mut ask, held), &mut self.memory, output, extent, rng, self.exec)?;
        let scales = LeafScales::new(extent, held, self.total_weight);
        let sums = self.journal.ask(Step::Leaves(output, nodes, scales))?.integers;
        let sums: Vec<_> = sums.as_chunks().0.iter().map(|&sums| scales.read(sums)).collect();
        if self.total_weight.is_some() {
            grown.follow_weights(|leaf| sums[leaf].weight);
        }
        let mut values = newton_steps(self.grower.rules, &grown, &sums);
        values.iter_mut().for_each(|value| *value *= self.settings.learning_rate);
        self.journal.tell(Step::Add(output, grown.splits.clone(), values.clone()));
        Ok((finish(grown, &sums, &values, (self.units, self.plan.agreement.sizes.weight_unit())), None))
    }

    /// The same round trip readies the next round.
    fn mean_losses(&mut self) -> Result<([f64; 2], Option<f64>)> {
        let at = self.journal.tell(Step::Losses);
        let sums = self.differentiate()?.swap_remove(at).sums();
        let [train, held] = [0, 4].map(|first| mean_losses(&sums[first..], self.units));
        Ok((train, self.plan.holds_out().then_some(held[0])))
    }
}
