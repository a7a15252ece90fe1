//! A model's arrays as it predicts with them, for `weald.to_onnx`.

use std::hash::{Hash, Hasher};

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use rustc_hash::FxHashMap;

use super::Call;
use super::logistic::PyTerms;
use super::model::{PyModel, level_to_python, matrix};
use crate::data::{Meaning, Schema};
use crate::error::ensure;
use crate::model::{Child, Link, Rule, Splits, Test};
use crate::{Exec, Model, Result};

/// Trees as questions that are true or false, in pieces of limited depth.
///
/// A piece's splits lie together, each followed by those on its true side. It has at least one,
/// and one more leaf than splits.
#[derive(Default)]
struct Pieces {
    /// Each tree's first piece.
    trees: Vec<i64>,
    /// Each piece's first split.
    roots: Vec<i64>,
    features: Vec<i64>,
    /// A split is true of the values above its threshold, unless it is `by_level`.
    thresholds: Vec<f64>,
    by_level: Vec<bool>,
    true_if_missing: Vec<bool>,
    /// The codes that each split by level is true of, each set closed by NaN.
    members: Vec<f64>,
    /// Each split's true and false child: a split, or the complement of a leaf.
    children: Vec<[i64; 2]>,
    /// Each leaf's row of values, or the complement of the piece that goes on from it.
    leaves: Vec<i64>,
    /// The most pieces that a row passes through in one tree.
    stages: usize,
}

impl Pieces {
    /// Of one tree. A leaf's row is its record.
    fn new(splits: &Splits, max_depth: usize) -> Self {
        let mut pieces = Self { trees: vec![0], ..Self::default() };
        if splits.is_empty() {
            pieces.push(Rule { feature: 0, test: Test::Threshold(0.0), missing_right: false });
            return Self {
                roots: vec![0],
                children: vec![[!0, !1]],
                leaves: vec![0, 0],
                stages: 1,
                ..pieces
            };
        }
        let (mut starts, mut stack) = (vec![(splits.root(), 1)], Vec::new());
        while let Some(&(start, stage)) = starts.get(pieces.roots.len()) {
            pieces.roots.push(pieces.children.len() as i64);
            pieces.stages = stage;
            stack.push((start, 0, None::<(usize, usize)>));
            while let Some((node, depth, parent)) = stack.pop() {
                let link = match node {
                    Child::Split(split) if depth < max_depth => {
                        let (place, children) = (pieces.children.len(), splits.children(split));
                        let true_side = pieces.push(splits.rule(split));
                        stack.push((children[1 - true_side], depth + 1, Some((place, 1))));
                        stack.push((children[true_side], depth + 1, Some((place, 0))));
                        place as i64
                    }
                    Child::Split(_) => {
                        starts.push((node, stage + 1));
                        pieces.push_leaf(!(starts.len() as i64 - 1))
                    }
                    Child::Leaf(record) => pieces.push_leaf(record as i64),
                };
                if let Some((place, side)) = parent {
                    pieces.children[place][side] = link;
                }
            }
        }
        pieces
    }

    /// Adds a split, and returns the side of the tree's own on which it is true.
    fn push(&mut self, Rule { feature, test, missing_right }: Rule) -> usize {
        let by_level = matches!(test, Test::Levels(_));
        self.features.push(feature as i64);
        self.children.push([0; 2]);
        self.by_level.push(by_level);
        self.true_if_missing.push(missing_right && !by_level);
        match test {
            Test::Threshold(threshold) => self.thresholds.push(threshold),
            Test::Levels(codes) => {
                self.thresholds.push(0.0);
                // A set may not be empty, and no level has code -1.
                self.members.extend(codes.is_empty().then_some(-1.0));
                self.members.extend(codes.into_iter().map(f64::from).chain([f64::NAN]));
            }
        }
        usize::from(!(by_level && missing_right))
    }

    fn push_leaf(&mut self, leaf: i64) -> i64 {
        self.leaves.push(leaf);
        !(self.leaves.len() as i64 - 1)
    }

    /// Adds the pieces of one tree, whose records are these `rows`.
    fn append(&mut self, tree: Self, rows: &[i64]) {
        let [pieces, splits, leaves] =
            [self.roots.len(), self.children.len(), self.leaves.len()].map(|count| count as i64);
        let moved = |link: i64| if link < 0 { link - leaves } else { link + splits };
        self.trees.push(pieces);
        self.roots.extend(tree.roots.iter().map(|root| root + splits));
        self.children.extend(tree.children.iter().map(|pair| pair.map(moved)));
        self.leaves
            .extend(tree.leaves.iter().map(|&to| if to < 0 { to - pieces } else { rows[to as usize] }));
        self.features.extend(tree.features);
        self.thresholds.extend(tree.thresholds);
        self.by_level.extend(tree.by_level);
        self.true_if_missing.extend(tree.true_if_missing);
        self.members.extend(tree.members);
        self.stages = self.stages.max(tree.stages);
    }
}

/// A leaf's values as a key.
struct Bits<'a>(&'a [f64]);

impl Bits<'_> {
    fn words(&self) -> impl Iterator<Item = u64> {
        self.0.iter().map(|value| value.to_bits())
    }
}

impl Hash for Bits<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        // Round numbers differ in their high bits only, which multiplying does not spread.
        self.words().for_each(|word| state.write_u64(word ^ word >> 32));
    }
}

impl PartialEq for Bits<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.words().eq(other.words())
    }
}

impl Eq for Bits<'_> {}

/// All trees, and their leaves' values. Equal rows of several values are kept once.
fn flatten(model: &Model, max_depth: usize, exec: &Exec) -> Result<(Pieces, Vec<f64>)> {
    let (mut all, mut values, mut known) = (Pieces::default(), Vec::new(), FxHashMap::default());
    for batch in model.trees().chunks(4 * exec.threads()) {
        let cut = exec.try_map(batch, |tree, _| Ok(Pieces::new(tree.splits(), max_depth)))?;
        for (tree, pieces) in batch.iter().zip(cut) {
            exec.check()?;
            let row = |record| {
                let (own, next) = (tree.values(record), (values.len() / tree.width()) as i64);
                let row = if own.len() == 1 { next } else { *known.entry(Bits(own)).or_insert(next) };
                if row == next {
                    values.extend_from_slice(own);
                }
                row
            };
            all.append(pieces, &(0..tree.records()).map(row).collect::<Vec<_>>());
        }
    }
    Ok((all, values))
}

/// The link's name, and its numbers.
fn describe(link: &Link) -> (String, Vec<f64>) {
    let numbers = match link {
        Link::Logistic(factor) | Link::Softmax(factor) => vec![*factor],
        Link::Median(numbers) | Link::Quantiles(numbers) => numbers.clone(),
        _ => Vec::new(),
    };
    (format!("{link:?}").chars().take_while(char::is_ascii_alphanumeric).collect(), numbers)
}

/// For each categorical feature: its levels, their codes, and whether they are ordered.
fn levels<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Bound<'py, PyDict>> {
    let by_feature = PyDict::new(py);
    for (feature, levels) in schema.categorical() {
        let values =
            levels.iter().map(|(level, _)| level_to_python(py, level)).collect::<PyResult<Vec<_>>>()?;
        let codes = PyArray1::from_iter(py, levels.iter().map(|(_, code)| i64::from(code)));
        by_feature.set_item(feature, (values, codes, levels.is_ordered()))?;
    }
    Ok(by_feature)
}

/// The fields of `weald._onnx.trees.Trees`.
#[pyfunction]
pub fn export_trees<'py>(
    py: Python<'py>,
    model: &PyModel,
    max_depth: usize,
    threads: usize,
) -> PyResult<Bound<'py, PyDict>> {
    let model = &model.0;
    let (pieces, values) = Call::on(threads).run(py, |exec| {
        ensure!(max_depth > 0, "max_depth must be at least 1.");
        ensure!(!model.trees().is_empty(), "The model has no trees.");
        flatten(model, max_depth, exec)
    })?;
    let (fields, splits) = (PyDict::new(py), pieces.children.len());
    fields.set_item("trees", PyArray1::from_vec(py, pieces.trees))?;
    fields.set_item("roots", PyArray1::from_vec(py, pieces.roots))?;
    fields.set_item("features", PyArray1::from_vec(py, pieces.features))?;
    fields.set_item("thresholds", PyArray1::from_vec(py, pieces.thresholds))?;
    fields.set_item("by_level", PyArray1::from_vec(py, pieces.by_level))?;
    fields.set_item("true_if_missing", PyArray1::from_vec(py, pieces.true_if_missing))?;
    fields.set_item("members", PyArray1::from_vec(py, pieces.members))?;
    fields.set_item(
        "children",
        PyArray1::from_vec(py, pieces.children.into_flattened()).reshape([splits, 2])?,
    )?;
    fields.set_item("leaves", PyArray1::from_vec(py, pieces.leaves))?;
    fields.set_item("stages", pieces.stages)?;
    fields.set_item("values", matrix(py, values, model.trees()[0].width())?)?;
    fields.set_item("baseline", PyArray1::from_slice(py, model.baseline()))?;
    fields.set_item("link", describe(model.link()))?;
    fields.set_item("levels", levels(py, model.schema())?)?;
    Ok(fields)
}

/// The fields of `weald._onnx.linear.Terms`.
#[pyfunction]
pub fn export_terms<'py>(py: Python<'py>, terms: &PyTerms) -> PyResult<Bound<'py, PyDict>> {
    let (terms, fields, of_codes) = (&terms.0, PyDict::new(py), PyDict::new(py));
    let features = terms.schema().features();
    let (mut numbers, mut flags) = (vec![-1; features], vec![-1; features]);
    for (term, (feature, meaning)) in (0i64..).zip(terms.meanings()) {
        if terms.schema().levels(feature).is_none() {
            let of_feature = if meaning == Meaning::Number { &mut numbers } else { &mut flags };
            of_feature[feature] = term;
        }
    }
    for (feature, own) in terms.of_codes() {
        of_codes
            .set_item(feature, PyArray1::from_iter(py, own.iter().map(|term| term.map_or(-1, i64::from))))?;
    }
    fields.set_item("size", terms.count())?;
    fields.set_item("numbers", PyArray1::from_vec(py, numbers))?;
    fields.set_item("flags", PyArray1::from_vec(py, flags))?;
    fields.set_item("of_codes", of_codes)?;
    fields.set_item("fills", terms.fills().map(|fills| PyArray1::from_slice(py, fills)))?;
    fields.set_item("levels", levels(py, terms.schema())?)?;
    Ok(fields)
}

/// Integers in protobuf's encoding, which it reads without a Python object for each.
#[pyfunction]
pub fn varints<'py>(py: Python<'py>, integers: PyReadonlyArray1<i64>) -> PyResult<Bound<'py, PyBytes>> {
    let integers = integers.as_slice()?;
    let mut bytes = Vec::with_capacity(integers.len());
    for &integer in integers {
        let mut rest = integer as u64;
        while rest >= 0x80 {
            bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        bytes.push(rest as u8);
    }
    Ok(PyBytes::new(py, &bytes))
}
