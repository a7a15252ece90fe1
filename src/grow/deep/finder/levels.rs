//! Searches the subsets of a column's levels.

use super::{Finder, Found, Question, Way, first};
use crate::data::ranks::RankedColumn;
use crate::grow::categories::{LevelSums, Look, Subset};
use crate::grow::evidence::Evidence;
use crate::kernel::Simd;
use crate::kernel::cells::WEIGHT;
use crate::kernel::scan::NO_SCORE;
use crate::kernel::scores::{Order, Variance};
use crate::model::Criterion;

impl Finder {
    #[inline(always)]
    pub(super) fn search_levels<S: Simd>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
        evidence: &Evidence,
    ) -> Look {
        let keys = self.keys.as_slice();
        let cell_of_level = first(&mut self.cell_of_level, column.values.len() + 1);
        self.levels.clear();
        for (place, &key) in self.histogram.places(keys.len()).iter_mut().zip(keys) {
            let cell = &mut cell_of_level[key as usize];
            if *cell == 0 {
                self.levels.push(key);
                *cell = self.levels.len() as u32;
            }
            *place = *cell - 1;
        }
        self.levels.iter().for_each(|&level| cell_of_level[level as usize] = 0);
        if self.levels.len() == 1 {
            // A column of ids has only pooled levels, and must not crowd out the others.
            return if evidence.doubt() == 1.0 { Look::Chance } else { Look::Constant };
        }
        self.histogram.fill(simd, node.summary, self.levels.len(), None);
        let squares = if evidence.is_tested() {
            *self.squares.get_or_insert_with(|| node.summary.squares())
        } else {
            0.0
        };
        let (prefixes, codes) = (&self.histogram.prefixes, Some(&self.levels[..]));
        let sums = LevelSums {
            prefixes,
            cells: 0..self.levels.len(),
            total: &node.summary.total,
            evidence,
            codes,
            sampled: node.sampled,
            squares,
            ceiling: f64::INFINITY,
        };
        // Absolute error has no order of levels to scan, so it scores squared error's subset.
        let by_median = node.criterion() == Criterion::Absolute;
        let to_beat =
            if by_median { NO_SCORE } else { self.best.as_ref().map_or(NO_SCORE, |best| best.score) };
        let (look, subset) = self.subsets.search(
            simd,
            &sums,
            (0.0, to_beat),
            #[inline(always)]
            |simd, sorted, cuts| {
                if by_median {
                    node.scan_by(simd, Variance, sorted, cuts, to_beat)
                } else {
                    node.scan(simd, feature, sorted, cuts, to_beat)
                }
            },
        );
        if let Some(subset) = subset {
            let score = if by_median { self.absolute_score(node, &subset) } else { subset.score };
            if score > self.to_beat() {
                let left_weight = subset.left[WEIGHT];
                let cut = subset.into_cut(feature, |cell| self.levels[cell as usize], column.missing());
                self.best =
                    Some(Found { score, left_weight, feature, way: Way::Levels(Box::new(cut)), kept: true });
                std::mem::swap(&mut self.keys, &mut self.best_keys);
            }
        }
        look
    }

    fn absolute_score(&self, node: &Question, subset: &Subset) -> f64 {
        let (mut side_of_cell, mut score) = (vec![0; self.levels.len()], [0.0]);
        subset.sides[1].iter().for_each(|&cell| side_of_cell[cell as usize] = 1);
        let sides: Vec<u32> = self.histogram.places[..node.rows.len()]
            .iter()
            .map(|&cell| side_of_cell[cell as usize])
            .collect();
        node.medians.score(&sides, false, Order::FREE, &mut score);
        subset.belief * score[0]
    }
}
