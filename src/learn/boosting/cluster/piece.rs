//! One partition's binned rows and their scores.

use serde::{Deserialize, Serialize};

use super::Plan;
use super::message::{Against, Answer, Reply, Request, Step};
use crate::data::bins::{Bins, Edges};
use crate::data::groups::{Group, groups};
use crate::data::{Dataset, Target};
use crate::grow::binned::{Batch, Shard, Sums};
use crate::grow::evidence::{moments, totals};
use crate::kernel::math::sum;
use crate::learn::boosting::Part;
use crate::learn::boosting::leaves::leaf_integers;
use crate::learn::boosting::scores::{add, differentiate, set_sample, sum_losses};
use crate::learn::boosting::trees::replay;
use crate::loss::Objective;
use crate::rng::{Purpose, Rng};
use crate::{Exec, Loss, Result, room};

#[derive(Serialize, Deserialize)]
pub struct Piece {
    number: usize,
    /// The training rows before its own, and those of all pieces.
    place: [usize; 2],
    loss: (Loss, f64),
    /// The training rows and the held-out ones, where it has any.
    train: Option<Side>,
    held: Option<Side>,
    groups: Vec<Group>,
    /// Whether all training rows are marked with their leaves in the latest tree.
    is_marked: bool,
    /// The last request that it served to the end.
    served: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Side {
    bins: Bins,
    target: Target,
    weights: Option<Vec<f64>>,
    shards: Vec<Shard>,
}

impl Side {
    fn new(part: Part, edges: &[Edges], exec: &Exec) -> Result<Self> {
        let (rows, outputs) =
            (part.rows().len(), Objective::on_part(Loss::Log, &part.target, 1.0, None).outputs());
        room::ensure(16.0 * rows as f64 * outputs as f64, || {
            format!("Boosting {rows} rows with {outputs} classes")
        })?;
        Ok(Self {
            bins: Bins::at(edges, &part.data.features, part.rows(), exec)?,
            target: part.target.into_owned(),
            weights: part.weights.map(Into::into),
            shards: Shard::divide(rows, outputs, exec),
        })
    }

    fn open(&mut self, (loss, factor): (Loss, f64)) -> (Objective<'_>, &mut [Shard]) {
        (Objective::on_part(loss, &self.target, factor, self.weights.as_deref()), &mut self.shards)
    }

    fn describe(&self) -> Vec<f64> {
        let squared = Objective::on_part(Loss::Squared, &self.target, 1.0, self.weights.as_deref());
        match &self.target {
            Target::Classes(outputs) => squared.class_weights(&outputs[0].labels, outputs[0].classes),
            Target::Values(outputs) => vec![
                self.weights.as_deref().map_or(self.bins.rows as f64, sum),
                squared.baseline()[0],
                outputs[0].iter().copied().fold(f64::INFINITY, f64::min),
            ],
        }
    }

    fn weighted(&self, against: Against) -> Vec<[f64; 2]> {
        match against {
            Against::Target(signal) => {
                signal.weighted(&self.target, self.weights.as_deref(), self.bins.rows).collect()
            }
            Against::Gradient(output) => Shard::derivatives(&self.shards, output).collect(),
        }
    }

    fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        let target = match &self.target {
            Target::Classes(outputs) => outputs[0].labels[row].into(),
            Target::Values(outputs) => outputs[0][row],
        };
        [target].into_iter().chain(self.bins.columns.iter().map(move |codes| codes.get(row).into()))
    }
}

impl Piece {
    pub fn new(plan: &Plan, number: usize, data: &Dataset, edges: &[Edges], exec: &Exec) -> Result<Self> {
        let (train, held) = plan.parts(number, data);
        let side = |part: Option<Part>| {
            part.filter(|part| !part.rows().is_empty()).map(|part| Side::new(part, edges, exec)).transpose()
        };
        let (train, held) = (side(Some(train))?, side(held)?);
        Ok(Self {
            number,
            place: [plan.firsts[number], plan.training_rows()],
            loss: (plan.loss, data.target_unit / plan.loss.units(data.target_unit).score),
            groups: train
                .as_ref()
                .map_or(Ok(Vec::new()), |train| groups(&train.bins, plan.most_leaves, exec))?,
            train,
            held,
            is_marked: false,
            served: None,
        })
    }

    pub fn bytes(&self) -> usize {
        let of_side = |side: &Side| {
            let truth = if let Target::Values(_) = side.target { 8 } else { 4 }
                + 8 * usize::from(side.weights.is_some());
            side.bins.bytes() + truth * side.bins.rows + side.shards.iter().map(Shard::bytes).sum::<usize>()
        };
        self.train.iter().chain(&self.held).map(of_side).chain(self.groups.iter().map(Group::bytes)).sum()
    }

    /// The joined answer of one machine's pieces.
    pub fn serve(pieces: Vec<&mut Self>, request: &Request, exec: &Exec) -> Result<Answer> {
        if request.after.is_some() && pieces.iter().any(|piece| piece.served != request.after) {
            return Ok(Answer(None));
        }
        let width =
            pieces.iter().find_map(|piece| piece.train.as_ref()).map_or(0, |train| Batch::width(&train.bins));
        let zeros = |step: &Step| match step {
            Step::Grow(batch) => Sums::new(batch.filled.len(), width),
            Step::Leaves(_, nodes, _) => Sums::new(1, 4 * nodes.len()),
            _ => Sums::new(0, 0),
        };
        let unused = Sums::new(0, 0);
        let sums: Vec<Sums> = request.steps.iter().map(zeros).collect();
        // With few pieces, the threads share each one by its shards instead.
        let served = exec.map_if(pieces.len() >= 4 * exec.threads(), pieces, |piece, _| {
            piece.served = None;
            request.replayed.iter().try_for_each(|step| piece.take(step, &unused, exec).map(drop))?;
            let floats = request.steps.iter().zip(&sums).map(|(step, sums)| piece.take(step, sums, exec));
            let floats = floats.collect::<Result<Vec<_>>>()?;
            piece.served = Some(request.number);
            Ok((piece.number, floats))
        });
        let reply = |sums: Sums| Reply { integers: sums.finish(), floats: Vec::new() };
        let mut replies: Vec<Reply> = sums.into_iter().map(reply).collect();
        for (number, floats) in served.into_iter().collect::<Result<Vec<_>>>()? {
            let given = replies.iter_mut().zip(floats).filter(|(_, floats)| !floats.is_empty());
            given.for_each(|(reply, floats)| reply.floats.push((number, floats)));
        }
        Ok(Answer(Some(replies)))
    }

    /// Adds the step's integers to `sums`, and returns its floats.
    fn take(&mut self, step: &Step, sums: &Sums, exec: &Exec) -> Result<Vec<f64>> {
        exec.check()?;
        let Self { number, place: [first, all], loss, train, held, groups, is_marked, .. } = self;
        match (step, train) {
            (Step::Start(baseline), train) => {
                for shard in train.iter_mut().chain(held).flat_map(|side| &mut side.shards) {
                    shard.scores.iter_mut().zip(baseline).for_each(|(scores, &score)| scores.fill(score));
                }
                *is_marked = false;
            }
            (Step::Add(output, splits, values), train) => {
                for (side, is_marked) in [(train, std::mem::take(is_marked)), (held, false)] {
                    let Some(Side { bins, shards, .. }) = side else { continue };
                    let mark = |shard: &mut Shard| {
                        if !is_marked {
                            replay(shard, splits, bins)
                        }
                    };
                    add(shards, *output, values, mark, exec);
                }
            }
            (Step::Losses, train) => {
                let sum = |side: &mut Side| {
                    let (objective, shards) = side.open(*loss);
                    sum_losses(objective, shards, exec)
                };
                return Ok([train, held].map(|side| side.as_mut().map_or([0.0; 4], sum)).concat());
            }
            (_, None) => {}
            (Step::Describe, Some(train)) => return Ok(train.describe()),
            (Step::Totals(against), Some(train)) => {
                return Ok(totals(train.weighted(*against).into_iter()).into());
            }
            (Step::Moments(against, totals, columns), Some(train)) => {
                let weighted = train.weighted(*against);
                let by_column = exec.try_map(columns, |&column, _| {
                    let (levels, codes) =
                        (train.bins.edges[column].missing_bin() + 1, &train.bins.columns[column]);
                    Ok(moments(
                        levels,
                        *totals,
                        weighted.iter().enumerate().map(|(row, &pair)| (codes.get(row), pair)),
                    ))
                })?;
                return Ok(by_column.concat().into_flattened());
            }
            (Step::Screen(screening), Some(train)) => {
                let own = screening.rows.iter().filter_map(|&row| (row as usize).checked_sub(*first));
                return Ok(own.filter(|&row| row < train.bins.rows).flat_map(|row| train.row(row)).collect());
            }
            (Step::Sample(wanted, shared), Some(train)) => {
                let (mut rng, rows) =
                    (Rng::new(shared.clone().bits(), Purpose::Subsample, *number), train.bins.rows);
                // One turn for all pieces, so that those too small for a share of their own have their chance.
                let turn = shared.clone().below(*all) as u128;
                let before = |row: usize| (row as u128 * *wanted as u128 + turn) / *all as u128;
                set_sample(
                    &mut train.shards,
                    &rng.choose((before(*first + rows) - before(*first)) as usize, rows),
                );
            }
            (Step::Differentiate, Some(train)) => {
                let (objective, shards) = train.open(*loss);
                let extents = differentiate(objective, shards, None, exec).into_iter();
                return Ok(extents.flat_map(|extent| [extent.largest, extent.total]).flatten().collect());
            }
            (Step::Grow(batch), Some(Side { bins, shards, .. })) => {
                exec.map_if(true, shards, |shard, _| batch.apply(shard, (bins, groups), sums));
            }
            (Step::Leaves(output, nodes, scales), Some(Side { weights, shards, .. })) => {
                *is_marked = shards[0].sampled.is_none();
                let mark = |shard: &mut Shard| shard.router.mark(nodes.iter().copied().zip(0..));
                let own =
                    leaf_integers((shards, weights.as_deref()), *output, (nodes.len(), *scales), mark, exec);
                sums.add(0, 0, own.into_iter());
            }
        }
        Ok(Vec::new())
    }
}
