//! The leaves that rows reach, for work that needs more of a leaf than its sum.

use crate::data::{Features, Rows};
use crate::exec::PerWorker;
use crate::kernel::rank::Float;
use crate::kernel::walk::{Block, walk};
use crate::model::Splits;
use crate::{Exec, Model, Result};

const BLOCK_BYTES: usize = 3 << 19;
/// With few rows, several trees are walked at once to make up this many pairs.
const PAIRS: usize = 512;
/// Fewer (tree, row) pairs than this take less time than waking a thread.
const PARALLEL_PAIRS: usize = 8192;

#[derive(Default)]
pub struct Buffers {
    single: Vec<f32>,
    double: Vec<f64>,
}

/// Some rows, laid out for the walk.
pub struct Excerpt<'a> {
    rows: Rows<'a>,
    body: Body<'a>,
}

enum Body<'a> {
    Single(Block<'a, f32>),
    Double(Block<'a, f64>),
    Sparse(&'a Features<'a>),
}

/// Working memory for the walk.
#[derive(Default)]
pub struct Reached {
    leaves: Vec<u32>,
    of_one_row: Vec<u32>,
    zeros: Vec<f64>,
}

fn block<F: Float>(values: &[F], width: usize) -> Block<'_, F> {
    let has_missing = values.iter().fold(false, |any, value| any | value.partial_cmp(value).is_none());
    Block { values, width, has_missing }
}

/// The bytes that a row takes in an excerpt.
pub fn row_bytes(features: &Features) -> usize {
    match features.sparse() {
        Some(_) => 1,
        None => features.count() * if features.fit_f32() { 4 } else { 8 },
    }
}

impl<'a> Excerpt<'a> {
    pub fn new(features: &'a Features<'a>, rows: Rows<'a>, buffers: &'a mut Buffers) -> Self {
        let body = if features.sparse().is_some() {
            Body::Sparse(features)
        } else if features.fit_f32() {
            Body::Single(block(features.row_major(&rows, &mut buffers.single), features.count()))
        } else {
            Body::Double(block(features.row_major(&rows, &mut buffers.double), features.count()))
        };
        Self { rows, body }
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// For each tree, a slice that begins with the leaf record of the row at each of `places`.
    pub fn leaves<'b>(
        &self,
        trees: &[&Splits],
        places: &[u32],
        Reached { leaves, of_one_row, zeros }: &'b mut Reached,
    ) -> impl Iterator<Item = &'b [u32]> + use<'b> {
        let stride = match self.body {
            Body::Single(block) => 1 << walk(trees, block, places, leaves),
            Body::Double(block) => 1 << walk(trees, block, places, leaves),
            Body::Sparse(features) => {
                let (width, stride) = (features.count(), places.len().max(1));
                zeros.resize(width, 0.0);
                leaves.resize(trees.len() * stride, 0);
                for (at, &place) in places.iter().enumerate() {
                    features.with_sparse_row(self.rows.get(place as usize), zeros, |values, has_missing| {
                        walk(trees, Block { values, width, has_missing }, &[0], of_one_row)
                    });
                    leaves[at..]
                        .iter_mut()
                        .step_by(stride)
                        .zip(&*of_one_row)
                        .for_each(|(to, &leaf)| *to = leaf);
                }
                stride
            }
        };
        leaves.chunks(stride).take(trees.len())
    }
}

/// A block of a table's rows, on its way through a model's trees.
pub struct Visit<'a> {
    excerpt: Excerpt<'a>,
    trees: &'a [&'a Splits],
    reached: &'a mut Reached,
    exec: &'a Exec<'a>,
}

impl Visit<'_> {
    pub fn rows(&self) -> usize {
        self.excerpt.len()
    }

    /// Calls `f` for each tree in order, with its index and each row's leaf record.
    pub fn each_tree(&mut self, mut f: impl FnMut(usize, &[u32])) -> Result<()> {
        let places: Vec<u32> = (0..self.rows() as u32).collect();
        let is_sparse = matches!(self.excerpt.body, Body::Sparse(_));
        let at_once = if is_sparse { 64 } else { (PAIRS / places.len()).max(1) };
        for (batch, trees) in self.trees.chunks(at_once).enumerate() {
            self.exec.check()?;
            for (tree, leaves) in self.excerpt.leaves(trees, &places, self.reached).enumerate() {
                f(batch * at_once + tree, &leaves[..places.len()]);
            }
        }
        Ok(())
    }
}

/// Makes `width` values for each row of the table, in blocks of at most `most_rows`. `fill` also
/// gets its thread's own working memory.
pub fn by_block<T: Clone + Default + Send, W: Default + Send>(
    model: &Model,
    features: &Features,
    (width, most_rows): (usize, usize),
    exec: &Exec,
    fill: impl Fn(Visit, &mut W, &mut [T]) -> Result<()> + Sync,
) -> Result<Vec<T>> {
    let trees: Vec<&Splits> = model.trees().iter().map(|tree| tree.splits()).collect();
    let (rows, mut values) = (features.rows(), vec![T::default(); features.rows() * width]);
    let most = if features.sparse().is_some() { 256 } else { (BLOCK_BYTES / row_bytes(features)).max(8) };
    let parallel = rows * trees.len() >= PARALLEL_PAIRS;
    let blocks = rows.div_ceil(most.min(most_rows).max(1));
    let blocks = blocks.next_multiple_of(if parallel { exec.threads() } else { 1 });
    let (block_rows, scratch) = (rows.div_ceil(blocks.max(1)).max(1), PerWorker::new(exec));
    let fill_block = |(block, out): (usize, &mut [T]), worker| {
        let rows = Rows::Range(block * block_rows..block * block_rows + out.len() / width);
        scratch.with(worker, <(Buffers, Reached, W)>::default, |(buffers, reached, work)| {
            fill(
                Visit { excerpt: Excerpt::new(features, rows, buffers), trees: &trees, reached, exec },
                work,
                out,
            )
        })
    };
    let filled = exec.map_if(parallel, values.chunks_mut(block_rows * width).enumerate(), fill_block);
    filled.into_iter().collect::<Result<()>>()?;
    Ok(values)
}
