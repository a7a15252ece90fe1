use super::*;
use crate::kernel::shapley::{Edge, LANES, Lanes, POINTS, Path, Point, above};

const FEATURES: usize = 4;
const DEPTH: usize = 6;

#[test]
fn rows_above_a_threshold_are_marked() {
    for_each_of(&[1, 2, 7, 8], |groups, rng| {
        let mut values = wholes(rng, groups * LANES);
        values.iter_mut().step_by(5).for_each(|value| *value = f64::NAN);
        let lanes: Vec<Lanes> = values.as_chunks().0.iter().map(|&eight| Lanes(eight)).collect();
        for (threshold, missing_too) in [(1.0, false), (1.0, true), (f64::INFINITY, true)] {
            let bits = dispatch!(simd => above(simd, &lanes, threshold, missing_too));
            for (row, &value) in values.iter().enumerate() {
                assert_eq!(
                    bits >> row & 1 == 1,
                    if value.is_nan() { missing_too } else { value > threshold }
                );
            }
        }
    });
}

/// A random tree, deep enough for features to repeat on a path.
fn grow(rng: &mut Rng, path: &[Edge], edges: &mut Vec<Edge>, marks: &mut Vec<u64>) {
    let (test, slot, share) = (marks.len() as u32, rng.below(FEATURES) as u32, 0.05 + 0.9 * rng.unit());
    marks.push(rng.bits());
    let same = || path.iter().filter(|edge| edge.slot == slot);
    for (side, share) in [(0, share), (1, 1.0 - share)] {
        let edge = Edge {
            way: 2 * test + side,
            slot,
            depth: path.len() as u32 + 1,
            earlier: same().next_back().map_or(0, |edge| edge.depth),
            share,
            before: same().map(|edge| edge.share).product(),
            amount: rng.unit() - 0.5,
        };
        edges.push(edge);
        if path.len() + 1 < DEPTH && rng.below(3) > 0 {
            grow(rng, &[path, &[edge]].concat(), edges, marks);
        }
    }
}

/// A row's expected prediction if only the features in the bit set are known.
fn expected(edges: &[Edge], marks: &[u64], row: usize, known: usize) -> f64 {
    let (mut chances, mut sum) = ([1.0; DEPTH + 1], 0.0);
    for edge in edges {
        let (depth, passes) =
            (edge.depth as usize, marks[edge.way as usize / 2] >> row & 1 == u64::from(edge.way % 2));
        chances[depth] =
            chances[depth - 1] * if known >> edge.slot & 1 == 1 { passes.into() } else { edge.share };
        sum += chances[depth] * edge.amount;
    }
    sum
}

/// Compares with a sum over all subsets of the other features, weighted by their size.
fn check(
    rng: &mut Rng,
    path: &mut Path,
    groups: usize,
    points: &[Point],
    by_size: [f64; FEATURES],
) -> Vec<f64> {
    let (mut edges, mut marks) = (Vec::new(), Vec::new());
    grow(rng, &[], &mut edges, &mut marks);
    let mut totals = vec![Lanes([1.0; LANES]); FEATURES * groups];
    path.integrate((&edges, DEPTH), points, &marks, groups, &mut totals);
    let totals: &[f64] = bytemuck::cast_slice(&totals);
    for row in 0..groups * LANES {
        let worth: Vec<f64> = (0..1 << FEATURES).map(|known| expected(&edges, &marks, row, known)).collect();
        for feature in 0..FEATURES {
            let rise = |known: usize| {
                by_size[known.count_ones() as usize] * (worth[known | 1 << feature] - worth[known])
            };
            let naive: f64 = (0..worth.len()).filter(|known| known >> feature & 1 == 0).map(rise).sum();
            assert_close(totals[feature * groups * LANES + row], 1.0 + naive, 1e-12);
        }
    }
    totals.to_vec()
}

fn point(known: f64, weight: f64) -> Point {
    Point { known, unknown: 1.0 - known, weight }
}

#[test]
fn two_gauss_points_give_the_shapley_values_of_four_features() {
    let points = [-1.0, 1.0].map(|sign| point(0.5 + sign / 12f64.sqrt(), 0.5));
    let by_size = [1.0 / 4.0, 1.0 / 12.0, 1.0 / 12.0, 1.0 / 4.0];
    for_each_of(&[1, 2, 3, 7, 8], |groups, rng| check(rng, &mut Path::default(), groups, &points, by_size));
}

#[test]
fn any_number_of_points_gives_the_slopes_at_them() {
    for_each_of(&[1, 3, 8], |groups, rng| {
        let mut path = Path::default();
        let with_points = |count| {
            let points: Vec<_> = (0..count).map(|_| point(0.05 + 0.9 * rng.unit(), rng.unit())).collect();
            let by_size = [0, 1, 2, 3].map(|size| {
                points.iter().map(|at| at.weight * at.known.powi(size) * at.unknown.powi(3 - size)).sum()
            });
            check(rng, &mut path, groups, &points, by_size)
        };
        (1..=POINTS).rev().map(with_points).collect::<Vec<_>>()
    });
}
