//! Grows a tree in pieces, which threads share, and joins them.
//!
//! Invariant: where a tree is parted depends on its rows alone, and pieces are joined in the
//! order of the tree, so no byte depends on the threads.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::finder::Finder;
use super::response::Response;
use super::splitter::{Scratch, grow_piece};
use super::{Ground, Task, Thresholds, twig};
use crate::exec::PerWorker;
use crate::kernel::partition::SLACK;
use crate::kernel::scores::UNBOUNDED;
use crate::model::{Child, Leaves, Splits, Tree};
use crate::rng::Rng;
use crate::{Exec, Result};

/// A leaf record from here on stands for a piece, by its number. No tree has so many leaves.
const FIRST_PIECE: usize = 1 << 30;
/// A piece has at least so many rows, this share of the tree's, and so many levels to grow.
const LEAST_ROWS: usize = 128;
/// A tree that would have too few pieces to share may have smaller ones, down to this.
const FEWEST_ROWS: usize = 32;
const MOST_PIECES: usize = 256;
const LEAST_LEVELS: usize = 4;
/// With fewer rows times features than this, threads do better on a piece each.
const SHARED_WORK: usize = 1 << 17;

/// Memory that is kept from tree to tree. No result depends on what it last held.
pub struct Workspace {
    /// One for each thread that has grown a piece.
    scratch: Vec<Scratch>,
    helpers: PerWorker<Finder>,
}

impl Workspace {
    pub fn new(exec: &Exec) -> Self {
        Self { scratch: vec![Scratch::default()], helpers: PerWorker::new(exec) }
    }
}

/// What the pieces of one tree share.
pub struct Whole<'a> {
    pub ground: &'a Ground<'a>,
    pub response: Response<'a>,
    pub rows: usize,
    pub weight: f64,
    /// Whether a node of two rows can take the first split that it finds, as all gain the same.
    pub any_split_of_two: bool,
    /// Whether a node with one lane of sums may rule features out by bounds on their scores.
    pub may_shortlist: bool,
    /// A node of up to so many rows is grown as a twig.
    pub twig_rows: usize,
    /// The fewest rows of a piece.
    grain: usize,
    pub exec: &'a Exec<'a>,
}

impl Whole<'_> {
    /// Whether two siblings become pieces, given the rows of the smaller.
    #[inline(always)]
    pub fn parts_at(&self, rows: usize, depth: usize) -> bool {
        rows >= self.grain
            && self.ground.growth.size.max_depth.is_none_or(|most| depth + LEAST_LEVELS <= most)
    }
}

/// What a node inherits.
#[derive(Clone, Copy)]
pub struct Start {
    /// What monotonic constraints leave for its value.
    pub bounds: [f64; 2],
    /// Which of the first 64 features are known to be constant.
    pub constants: u64,
    pub seed: u64,
    pub depth: usize,
}

/// The root of a piece that is yet to grow.
pub struct Shoot {
    pub rows: Vec<u32>,
    pub tags: Vec<u32>,
    pub start: Start,
}

impl Shoot {
    pub fn new(rows: &[u32], tags: &[u32], start: Start) -> Self {
        let copy = |values: &[u32]| {
            let mut copy = Vec::with_capacity(values.len() + SLACK);
            copy.extend_from_slice(values);
            copy
        };
        Self { rows: copy(rows), tags: copy(tags), start }
    }
}

pub struct Piece {
    pub splits: Splits,
    pub leaves: Leaves,
    pub inner: Vec<f64>,
}

pub fn grow_tree(
    ground: &Ground,
    task: Task,
    mut rng: Rng,
    work: &mut Workspace,
    exec: &Exec,
) -> Result<Tree> {
    let (response, growth) = (Response::new(task, ground.impurity(task.target)), ground.growth);
    let (mut rows, mut tags, mut count) =
        (vec![0; task.draws.len() + SLACK], vec![0; task.draws.len() + SLACK], 0);
    for (row, &draws) in task.draws.iter().enumerate() {
        (rows[count], tags[count]) = (row as u32, response.tag(row, draws));
        count += usize::from(draws > 0);
    }
    rows.truncate(count);
    tags.truncate(count);
    // Constraints rule some splits out, and exact trees doubt a split by levels, however small.
    let any_split_of_two = growth.monotonic.is_empty()
        && match growth.thresholds {
            Thresholds::Spread => true,
            Thresholds::All => ground.evidence.iter().all(Option::is_none),
            Thresholds::Random => false,
        };
    let in_pieces = task.shared && growth.size.max_leaves.is_none();
    let grain = if in_pieces {
        (count / 6).clamp(FEWEST_ROWS, LEAST_ROWS).max(count / MOST_PIECES)
    } else {
        usize::MAX
    };
    let weight = response.total_weight(&rows, &tags);
    let twig_rows = twig::most_rows(ground, &response);
    let may_shortlist =
        task.features.is_none() && ground.has_bounds() && (ground.racks.is_some() || ground.by_row.is_some());
    let whole = Whole {
        ground,
        response,
        rows: count,
        weight,
        any_split_of_two,
        may_shortlist,
        twig_rows,
        grain,
        exec,
    };
    let nursery = Nursery::default();
    nursery.plant(Shoot {
        rows,
        tags,
        start: Start { bounds: UNBOUNDED, constants: 0, seed: rng.bits(), depth: 0 },
    });

    // While pieces are too few to go round, threads share the features of each.
    let shares = task.shared && exec.threads() > 1;
    let features = growth.max_features.unwrap_or(usize::MAX).min(ground.columns.len());
    let alone = (count / exec.threads()).max(SHARED_WORK / features.max(1)).min(count.saturating_sub(1));
    nursery.tend(&whole, alone, &mut work.scratch[0], shares.then_some(&work.helpers))?;
    if !nursery.beds().waiting.is_empty() {
        work.scratch.resize_with(exec.threads().min(count / grain), Scratch::default);
        exec.try_map(&mut work.scratch, |scratch, _| nursery.tend(&whole, 0, scratch, None))?;
    }
    let Piece { splits, leaves, inner } =
        join(std::mem::take(&mut nursery.beds().grown), task.target.width());
    let mut tree = leaves.finish(splits).with_inner(inner);
    tree.grown_by_gain = growth.size.max_leaves.is_some();
    Ok(tree)
}

#[derive(Default)]
struct Nursery {
    beds: Mutex<Beds>,
    changed: Condvar,
}

#[derive(Default)]
struct Beds {
    /// With their numbers, and the largest last.
    waiting: Vec<(usize, Shoot)>,
    growing: usize,
    /// Threads that wait for a shoot.
    idle: usize,
    /// By number.
    grown: Vec<Option<Piece>>,
}

/// Counts a piece as growing until it ends, by an error or a panic too.
struct Growing<'a>(&'a Nursery);

impl Drop for Growing<'_> {
    fn drop(&mut self) {
        let mut beds = self.0.beds();
        beds.growing -= 1;
        if beds.growing == 0 && beds.idle > 0 {
            self.0.changed.notify_all();
        }
    }
}

impl Nursery {
    fn beds(&self) -> MutexGuard<'_, Beds> {
        self.beds.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the leaf record that stands for the piece.
    fn plant(&self, shoot: Shoot) -> usize {
        let mut beds = self.beds();
        let number = beds.grown.len();
        let place = beds.waiting.partition_point(|other| other.1.rows.len() <= shoot.rows.len());
        beds.waiting.insert(place, (number, shoot));
        beds.grown.push(None);
        if beds.idle > 0 {
            self.changed.notify_one();
        }
        FIRST_PIECE + number
    }

    /// Grows shoots of over `above` rows, the largest first, until no more can come.
    fn tend(
        &self,
        whole: &Whole,
        above: usize,
        scratch: &mut Scratch,
        helpers: Option<&PerWorker<Finder>>,
    ) -> Result<()> {
        loop {
            whole.exec.check()?;
            let mut beds = self.beds();
            if let Some((number, shoot)) = beds.waiting.pop_if(|last| last.1.rows.len() > above) {
                beds.growing += 1;
                drop(beds);
                let _growing = Growing(self);
                let piece = grow_piece(whole, shoot, scratch, helpers, &|shoot| self.plant(shoot))?;
                self.beds().grown[number] = Some(piece);
            } else if beds.growing == 0 {
                return Ok(());
            } else {
                beds.idle += 1;
                let woken = self.changed.wait_timeout(beds, Duration::from_millis(20));
                woken.unwrap_or_else(PoisonError::into_inner).0.idle -= 1;
            }
        }
    }
}

/// Piece 0 is the root.
fn join(mut pieces: Vec<Option<Piece>>, width: usize) -> Piece {
    if let [only] = &mut pieces[..] {
        return only.take().expect("a grown piece");
    }
    let mut all = Piece { splits: Splits::default(), leaves: Leaves::new(width), inner: Vec::new() };
    all.splits.reserve(pieces.iter().flatten().map(|piece| piece.splits.len()).sum());
    all.leaves.reserve_for(pieces.iter().flatten().map(|piece| &piece.leaves));
    let mut stack = vec![(0, None)];
    while let Some((number, place)) = stack.pop() {
        let Piece { splits, leaves, inner } = pieces[number].take().expect("a grown piece");
        let (first, records) = (all.splits.len(), all.leaves.append(leaves));
        all.inner.extend(inner);
        all.splits.append(&splits, |split, side, record| {
            records.get(record).copied().unwrap_or_else(|| {
                stack.push((record - FIRST_PIECE, Some((split, side))));
                0
            })
        });
        if let Some((parent, side)) = place {
            let root = if splits.is_empty() { Child::Leaf(records[0]) } else { Child::Split(first) };
            all.splits.set_child(parent, side, root);
        }
    }
    all
}
