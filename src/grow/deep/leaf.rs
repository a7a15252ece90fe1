//! A leaf's values, from its rows' true weights and targets rather than their integer forms.

use super::summary::Response;
use crate::data::Target;
use crate::model::{Leaves, Support};

pub fn record(
    response: &Response,
    rows: &[u32],
    tags: &[u32],
    values: &mut Vec<f64>,
    leaves: &mut Leaves,
) -> usize {
    let data = response.data;
    let weighted = || rows.iter().zip(tags).map(|(&row, &tag)| (row as usize, response.weight(row, tag)));
    let weight: f64 = weighted().map(|(_, weight)| weight).sum();
    let mut support =
        Support { rows: rows.len() as u32, weight: weight * response.weight_unit, impurity: 0.0 };
    values.clear();
    match &data.target {
        Target::Classes(outputs) if outputs.len() == 1 && response.is_pure(rows, tags) => {
            return leaves.one_class(response.class(&outputs[0], rows[0], tags[0]), support);
        }
        Target::Classes(outputs) => {
            for output in outputs {
                let start = values.len();
                values.resize(start + output.classes, 0.0);
                let shares = &mut values[start..];
                weighted().for_each(|(row, weight)| shares[output.labels[row] as usize] += weight);
                shares.iter_mut().for_each(|share| *share /= weight);
                support.impurity += 1.0 - shares.iter().map(|share| share * share).sum::<f64>();
            }
        }
        Target::Values(outputs) if rows.len() == 1 => {
            values.extend(outputs.iter().map(|output| output[rows[0] as usize] * data.target_unit))
        }
        Target::Values(outputs) => {
            for output in outputs {
                let first = output[rows[0] as usize];
                let mean = first
                    + weighted().map(|(row, weight)| weight * (output[row] - first)).sum::<f64>() / weight;
                let squares: f64 =
                    weighted().map(|(row, weight)| weight * (output[row] - mean).powi(2)).sum();
                values.push(mean * data.target_unit);
                support.impurity += squares / weight * data.target_unit * data.target_unit;
            }
        }
    }
    support.impurity /= data.target.outputs() as f64;
    leaves.push(values, support)
}
