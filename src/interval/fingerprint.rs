//! Hashes by which a training row can be recognised later, without keeping it.

use crate::data::{Dataset, Rows, Target};

/// Zeros add nothing, so that a sparse row hashes as its dense copy.
#[inline(always)]
fn mix(column: usize, value: f64) -> u64 {
    let bits = if value.is_nan() { 1 } else { value.to_bits() };
    let mut hash = bits ^ (column as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    for factor in [0xbf58_476d_1ce4_e5b9, 0x94d0_49bb_1331_11eb] {
        hash = (hash ^ (hash >> 31)).wrapping_mul(factor);
    }
    if value == 0.0 { 0 } else { hash ^ (hash >> 31) }
}

/// A hash of the targets and the numeric features of up to `most` evenly spaced rows. Levels are
/// left out, since their codes belong to one schema.
pub fn fingerprints(data: &Dataset, most: usize) -> Vec<u64> {
    let (count, features) = (data.rows().len().min(most), &data.features);
    let places = || (0..count).map(|at| at * data.rows().len() / count);
    let rows: Vec<u32> = places().map(|place| data.rows().get(place) as u32).collect();
    let is_numeric = |feature: usize| data.schema.levels(feature).is_none();
    let mut hashes = vec![0u64; count];
    if let Target::Values(outputs) = &data.target {
        for (output, values) in outputs.iter().enumerate() {
            for (hash, place) in hashes.iter_mut().zip(places()) {
                *hash = hash.wrapping_add(mix(features.count() + output, values[place] * data.target_unit));
            }
        }
    }
    if let Some(sparse) = features.sparse() {
        for (hash, &row) in hashes.iter_mut().zip(&rows) {
            sparse.visit(row as usize, |feature, value| {
                *hash = hash.wrapping_add(if is_numeric(feature) { mix(feature, value) } else { 0 });
            });
        }
        return hashes;
    }
    let mut column = [0.0; 256];
    for (hashes, rows) in hashes.chunks_mut(column.len()).zip(rows.chunks(column.len())) {
        for feature in (0..features.count()).filter(|&feature| is_numeric(feature)) {
            features.dense(feature).expect("a dense table").read(&Rows::List(rows), &mut column);
            hashes
                .iter_mut()
                .zip(&column)
                .for_each(|(hash, &value)| *hash = hash.wrapping_add(mix(feature, value)));
        }
    }
    hashes
}
