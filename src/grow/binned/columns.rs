//! Which columns a boosted node may split on.

use super::Grower;
use crate::Result;
use crate::error::ensure;
use crate::rng::Rng;

/// Which features may share a path from the root to a leaf.
#[derive(Clone, Debug, Default)]
pub enum Interactions {
    #[default]
    Any,
    /// Any so many.
    AtMost(usize),
    /// Those within one of these groups. A feature in no group is never used.
    Groups(Vec<Vec<usize>>),
}

impl Interactions {
    pub(super) fn check(&self, features: usize) -> Result<()> {
        let highest = if let Self::Groups(groups) = self { groups.iter().flatten().max() } else { None };
        ensure!(
            highest.is_none_or(|&highest| highest < features),
            "interaction_cst names a feature beyond the {features} of X."
        );
        Ok(())
    }

    /// The features allowed below those on `path`, in order; None for all.
    fn allowed(&self, path: &[usize]) -> Option<Vec<usize>> {
        let mut allowed: Vec<usize> = match self {
            Self::AtMost(most) if path.len() >= *most => path.to_vec(),
            Self::Groups(groups) => groups
                .iter()
                .filter(|group| path.iter().all(|feature| group.contains(feature)))
                .flatten()
                .copied()
                .collect(),
            _ => return None,
        };
        allowed.sort_unstable();
        allowed.dedup();
        Some(allowed)
    }

    /// The distinct features on a path after one more split, if they matter.
    pub(super) fn extend(&self, path: &[usize], feature: usize) -> Vec<usize> {
        let matters = !matches!(self, Self::Any) && !path.contains(&feature);
        path.iter().copied().chain(matters.then_some(feature)).collect()
    }
}

impl Grower<'_> {
    /// For each column, whether a node below `path` searches it; None for all.
    pub(super) fn draw_columns(&self, path: &[usize], rng: &mut Rng) -> Option<Vec<bool>> {
        let allowed = self.rules.interactions.allowed(path);
        let mut unseen = allowed.as_ref().map_or(self.features, Vec::len);
        let mut to_draw = (self.rules.max_features * unseen as f64).ceil() as usize;
        let restricted = allowed.is_some() || to_draw < unseen;
        // The binned columns come first in the draw; the rest could not split anyway.
        let mut draw = |feature: usize| {
            allowed.as_ref().is_none_or(|allowed| allowed.binary_search(&feature).is_ok()) && {
                let drawn = rng.below(unseen) < to_draw;
                (unseen, to_draw) = (unseen - 1, to_draw - usize::from(drawn));
                drawn
            }
        };
        restricted.then(|| self.bins.edges.iter().map(|edges| draw(edges.feature)).collect())
    }
}
