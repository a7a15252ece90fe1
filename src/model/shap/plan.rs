//! A set of regions as the lists of edges that the kernel follows.

use std::ops::Range;
use std::sync::Arc;

use super::quadrature::{Rules, points_for};
use crate::data::Features;
use crate::kernel::bitmap::ROWS;
use crate::kernel::shapley::{Edge, LANES, Lanes, POINTS, Path, Point};
use crate::model::regions::{Marks, Regions};
use crate::{Exec, Result};

/// Trees deeper than this take fewer rows at a time, to bound the memory of a path.
const DEEP: usize = 2048;
/// Edges visited between looks at whether to stop.
const EDGES_PER_CHECK: usize = 1 << 14;
const NONE: u32 = u32::MAX;

/// An edge from the root with all that is below it, for one output.
struct Branch {
    edges: Range<usize>,
    depth: usize,
    points: Arc<[Point]>,
}

pub struct Plan {
    regions: Regions,
    columns: Vec<Option<usize>>,
    /// The places, among the wanted outputs, of those that it adds to.
    pub outputs: Vec<usize>,
    /// Its mean over the training rows, for each of those.
    pub means: Vec<f64>,
    edges: Vec<Edge>,
    branches: Vec<Branch>,
}

#[derive(Default)]
pub struct Scratch {
    marks: Marks,
    path: Path,
    /// By output, slot and row.
    pub totals: Vec<Lanes>,
}

/// For each region its first split, and for each split the next of the same region.
struct Siblings {
    first: Vec<u32>,
    next: Vec<u32>,
}

impl Plan {
    pub fn new(regions: Regions, wanted: &[usize], rules: &Rules, exec: &Exec) -> Result<Self> {
        let outputs: Vec<_> = (0..wanted.len()).filter(|&at| regions.outputs.contains(&wanted[at])).collect();
        let lanes: Vec<_> = outputs.iter().map(|&at| wanted[at] - regions.outputs.start).collect();
        let covers = regions.covers(|_| true);
        let mean = |&lane: &usize| {
            covers.iter().enumerate().map(|(region, cover)| cover * regions.amounts(region)[lane]).sum()
        };
        let mut siblings =
            Siblings { first: vec![NONE; regions.len()], next: vec![NONE; regions.splits.len()] };
        for (split, division) in regions.splits.iter().enumerate().rev() {
            siblings.next[split] =
                std::mem::replace(&mut siblings.first[division.region as usize], split as u32);
        }
        let (columns, means) =
            (regions.features.iter().copied().map(Some).collect(), lanes.iter().map(mean).collect());
        let edges = Vec::with_capacity(regions.len());
        let mut plan = Self { regions, columns, outputs, means, edges, branches: Vec::new() };
        for (output, lane) in lanes.into_iter().enumerate() {
            exec.check()?;
            plan.list_edges(&siblings, lane, output * plan.columns.len(), rules);
        }
        Ok(plan)
    }

    pub fn features(&self) -> &[usize] {
        &self.regions.features
    }

    /// Leaves out the subtrees that add nothing: in a forest, most of those of any one class.
    fn list_edges(&mut self, siblings: &Siblings, lane: usize, first_slot: usize, rules: &Rules) {
        let regions = &self.regions;
        let mut matters: Vec<bool> =
            (0..regions.len()).map(|region| regions.amounts(region)[lane] != 0.0).collect();
        for (split, division) in regions.splits.iter().enumerate().rev() {
            matters[division.region as usize] |= matters[2 * split + 1] | matters[2 * split + 2];
        }
        let push_children = |stack: &mut Vec<(u32, u32)>, region: usize, depth: u32| {
            let mut split = siblings.first[region];
            while split != NONE {
                let children = [2 * split + 2, 2 * split + 1].into_iter();
                stack.extend(
                    children.filter(|&child| matters[child as usize]).map(|child| (child, depth + 1)),
                );
                split = siblings.next[split as usize];
            }
        };
        // For each slot, the depth of its last edge on the path and the product of its shares.
        let mut latest = vec![(0, 1.0); regions.features.len()];
        let (mut tops, mut stack, mut path) = (Vec::new(), Vec::new(), Vec::<(usize, (u32, f64))>::new());
        push_children(&mut tops, 0, 0);
        for top in tops {
            let (start, mut deepest, mut distinct, mut most_distinct) = (self.edges.len(), 0, 0, 0);
            stack.push(top);
            while let Some((region, depth)) = stack.pop() {
                let (region, split) = (region as usize, (region as usize - 1) / 2);
                let (slot, share) = (regions.slot(split), regions.shares[region]);
                let (earlier, before) = latest[slot];
                self.edges.push(Edge {
                    way: 2 * regions.splits[split].rule + (region as u32 - 1) % 2,
                    slot: (first_slot + slot) as u32,
                    depth,
                    earlier,
                    share,
                    before,
                    amount: regions.amounts(region)[lane],
                });
                path.push((slot, std::mem::replace(&mut latest[slot], (depth, before * share))));
                distinct += usize::from(earlier == 0);
                (deepest, most_distinct) = (deepest.max(path.len()), most_distinct.max(distinct));
                push_children(&mut stack, region, depth);
                for (slot, old) in path.drain(stack.last().map_or(0, |next| next.1 as usize - 1)..).rev() {
                    latest[slot] = old;
                    distinct -= usize::from(old.0 == 0);
                }
            }
            let points = rules.get(points_for(most_distinct));
            self.branches.push(Branch { edges: start..self.edges.len(), depth: deepest, points });
        }
    }

    /// The most rows that [`Self::explain`] should be given.
    pub fn block_rows(&self) -> usize {
        if self.branches.iter().any(|branch| branch.depth > DEEP) { LANES } else { ROWS }
    }

    /// Leaves the rows' Shapley values in `scratch.totals`.
    pub fn explain(
        &self,
        features: &Features,
        rows: Range<usize>,
        scratch: &mut Scratch,
        exec: &Exec,
    ) -> Result<()> {
        let (Scratch { marks, path, totals }, groups) = (scratch, rows.len().div_ceil(LANES));
        marks.answer(&self.regions, features, &self.columns, rows);
        totals.clear();
        totals.resize(self.outputs.len() * self.columns.len() * groups, Lanes::ZERO);
        let mut unchecked = EDGES_PER_CHECK;
        for Branch { edges, depth, points } in &self.branches {
            for points in points.chunks(points.len().div_ceil(points.len().div_ceil(POINTS))) {
                if unchecked >= EDGES_PER_CHECK {
                    exec.check()?;
                    unchecked = 0;
                }
                unchecked += edges.len();
                path.integrate((&self.edges[edges.clone()], *depth), points, &marks.right, groups, totals);
            }
        }
        Ok(())
    }
}
