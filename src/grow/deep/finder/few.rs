//! Searches the smallest nodes, by comparing their rows pairwise.

use super::{Finder, Found, Question, Way};
use crate::data::codes::Codes;
use crate::data::ranks::RankedColumn;
use crate::grow::categories::Look;
use crate::kernel::Simd;
use crate::kernel::abreast::{Abreast, Winner};
use crate::kernel::cells::WEIGHT;
use crate::kernel::pairwise::{classify, sum_up_to_each};
use crate::kernel::scan::Best;

impl Finder {
    /// Sets the keys, and returns None if missing values leave them to the general search.
    #[inline(always)]
    pub(super) fn search_few<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: S,
        node: &Question,
        feature: usize,
        column: &RankedColumn,
    ) -> Option<Look> {
        let (summary, count) = (node.summary, node.rows.len());
        let keys = match &column.ranks {
            Codes::Bytes(ranks) => self.few_rows.gather::<S, _, VECTORS>(simd, ranks),
            Codes::Words(ranks) => self.few_rows.gather(simd, ranks),
            Codes::Ints(ranks) => self.few_rows.gather(simd, ranks),
            Codes::Sparse { .. } => self.keys.vectors(simd),
        };
        self.keys.set_vectors(count, &keys);
        match classify(&keys, column.missing()) {
            (true, _) => return Some(Look::Constant),
            (_, true) => return None,
            _ => {}
        }
        let (to_beat, prefixes) = (self.to_beat(), &mut self.histogram.prefixes);
        sum_up_to_each(
            simd,
            &keys,
            self.keys.as_slice(),
            summary.cells(),
            &summary.spread,
            summary.total.len(),
            prefixes,
        );
        if let Some(Best { score, cut: row }) = node.scan(simd, feature, prefixes, count, to_beat) {
            let way = Way::Rank { cut: self.keys.as_slice()[row], missing_right: None, drawn: None };
            self.best =
                Some(Found { score, left_weight: prefixes.lane(WEIGHT)[row], feature, way, kept: true });
            std::mem::swap(&mut self.keys, &mut self.best_keys);
        }
        Some(Look::Varies)
    }

    /// Searches plain columns side by side, with the result of searching them in turn. Returns a
    /// bit for each that varies.
    #[inline(always)]
    pub(super) fn search_abreast<S: Simd>(&mut self, simd: S, node: &Question, features: &[u32]) -> u32 {
        for (lane, &feature) in features.iter().enumerate() {
            set_lane(&mut self.abreast, lane, &node.ground.columns[feature as usize], node.rows);
        }
        let varying = self.abreast.survey(simd) & ((1 << features.len()) - 1);
        if varying == 0 {
            return 0;
        }
        let summary = node.summary;
        self.abreast.is_packed = summary.is_bytewise;
        let total = summary.total_cell.totals(summary.count_bits);
        let (score, lanes) = self.abreast.score(simd, varying, summary.cells(), &total, node.least);
        if score > self.to_beat() {
            let lane = lanes.trailing_zeros() as usize;
            let Winner { cut, missing_right, left_weight } = self.abreast.winner(lane, score);
            let way = Way::Rank { cut, missing_right, drawn: None };
            self.best =
                Some(Found { score, left_weight, feature: features[lane] as usize, way, kept: false });
        }
        varying
    }
}

#[inline(always)]
pub fn set_lane(abreast: &mut Abreast, lane: usize, column: &RankedColumn, rows: &[u32]) {
    match &column.ranks {
        Codes::Bytes(ranks) => abreast.set_column(lane, ranks, rows, column.missing()),
        Codes::Words(ranks) => abreast.set_column(lane, ranks, rows, column.missing()),
        Codes::Ints(ranks) => abreast.set_column(lane, ranks, rows, column.missing()),
        Codes::Sparse { .. } => unreachable!("only dense columns go abreast"),
    }
}
