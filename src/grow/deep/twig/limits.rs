//! Which trees, and which of their nodes, can be grown as twigs.

use super::feature;
use crate::data::Target;
use crate::grow::deep::response::Response;
use crate::grow::deep::{Ground, Thresholds};
use crate::kernel::abreast::PACKED_CLASSES;
use crate::kernel::pairwise::{MOST_ROWS, MOST_WEIGHT};
use crate::model::Criterion;

/// A set of features is a word.
pub const MOST_FEATURES: usize = 64;

/// The most rows of a twig, which is 0 if the tree can have none.
pub fn most_rows(ground: &Ground, response: &Response) -> usize {
    let (growth, task) = (ground.growth, &response.task);
    let features = task.features.map_or(ground.columns.len(), <[u32]>::len);
    let suits = features <= MOST_FEATURES
        && (0..features).all(|place| ground.is_plain(feature(response, place)))
        && task.target.outputs() == 1
        && task.weights.is_none()
        && growth.criterion == Criterion::Variance
        && growth.monotonic.is_empty()
        && growth.size.max_leaves.is_none()
        && growth.min_weight_fraction_leaf == 0.0
        && growth.min_impurity_decrease == 0.0;
    // Features that a node does not draw still take up lanes. That costs little with one cut for each,
    // and the splitter takes longer over many classes.
    match features.div_ceil(growth.max_features.unwrap_or(features).max(1)) {
        _ if !suits => 0,
        ..=8 if growth.thresholds == Thresholds::Random => MOST_ROWS,
        ..=4 if task.target.width() > 2 => MOST_ROWS,
        ..=2 => MOST_ROWS,
        3..=4 => MOST_ROWS / 2,
        _ => 0,
    }
}

/// Whether the draws of some rows fit the kernel's sums, and one lane of sums describes them.
#[inline(always)]
pub fn suits(response: &Response, rows: &[u32], tags: &[u32]) -> bool {
    let has_one_lane = match response.task.target {
        Target::Classes(outputs) if response.two_classes.is_none() => {
            outputs[0].classes <= PACKED_CLASSES
                || number_classes(&outputs[0].labels, rows, &mut [0.0; MOST_ROWS]).is_some()
        }
        _ => true,
    };
    has_one_lane && tags.iter().map(|tag| tag >> 1).sum::<u32>() < MOST_WEIGHT
}

/// Numbers the rows' classes in the order that they come, and counts them unless they are too many.
#[inline(always)]
pub fn number_classes(labels: &[u32], rows: &[u32], numbers: &mut [f64; MOST_ROWS]) -> Option<usize> {
    let (mut seen, mut count) = ([u32::MAX; PACKED_CLASSES], 0);
    for (out, &row) in numbers.iter_mut().zip(rows) {
        let label = labels[row as usize];
        let number =
            (0..PACKED_CLASSES).fold(count, |number, at| if seen[at] == label { at } else { number });
        *seen.get_mut(number)? = label;
        (*out, count) = (number as f64, count.max(number + 1));
    }
    Some(count)
}
