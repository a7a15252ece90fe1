//! The order in which a node sees the features, and when it has seen enough of them.

use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};

use crate::data::codes::Codes;
use crate::data::ranks::RankedColumn;
use crate::grow::categories::Look;
use crate::kernel::memory::prefetch;

/// The seeds of a node's children. Most nodes draw only a few numbers, so their generator is one
/// that costs nothing to start.
#[inline(always)]
pub fn offspring(seed: u64) -> [u64; 2] {
    let mut stream = SplitMix64::from_seed((!seed).to_le_bytes());
    [stream.next_u64(), stream.next_u64()]
}

/// Where a node's random threshold lies in a feature's range, uniform on `[0, 1)`.
#[inline(always)]
pub fn share(seed: u64, feature: usize) -> f64 {
    let name = seed.rotate_left(32) ^ (feature as u64).wrapping_mul(0xd134_2543_de82_ef95);
    (SplitMix64::from_seed(name.to_le_bytes()).next_u64() >> 11) as f64 / (1u64 << 53) as f64
}

/// A shuffle of a tree's features that goes only as far as it is read.
pub struct Deck {
    /// Places among the tree's features.
    order: Vec<u32>,
    drawn: usize,
    stream: SplitMix64,
}

impl Default for Deck {
    fn default() -> Self {
        Self { order: Vec::new(), drawn: 0, stream: SplitMix64::from_seed([0; 8]) }
    }
}

impl Deck {
    /// Puts `count` features back in order, so that the shuffle depends on the seed alone.
    #[inline(always)]
    pub fn restart(&mut self, count: usize, seed: u64) {
        if self.order.len() != count || count <= 16 + 4 * self.drawn {
            self.order.resize(count, 0);
            self.order.iter_mut().zip(0..).for_each(|(place, at)| *place = at);
        } else {
            // A later place is disturbed only if what it held has been drawn.
            let (drawn, rest) = self.order.split_at_mut(self.drawn);
            for (at, place) in drawn.iter_mut().enumerate() {
                let home = std::mem::replace(place, at as u32);
                if let Some(place) = rest.get_mut((home as usize).wrapping_sub(self.drawn)) {
                    *place = home;
                }
            }
        }
        (self.drawn, self.stream) = (0, SplitMix64::from_seed(seed.to_le_bytes()));
    }

    #[inline(always)]
    fn draw(&mut self) -> u32 {
        let (at, left) = (self.drawn, self.order.len() - self.drawn);
        self.order.swap(at, at + ((u128::from(self.stream.next_u64()) * left as u128) >> 64) as usize);
        self.drawn += 1;
        self.order[at]
    }

    /// The place among the tree's features of the one that comes `at` this turn, which is at most
    /// one beyond any read before.
    #[inline(always)]
    pub fn place(&mut self, at: usize) -> u32 {
        if at == self.drawn { self.draw() } else { self.order[at] }
    }

    /// As [`Self::place`], but the feature itself. If it will be read from many `columns`, several
    /// are drawn at once so that their cache misses overlap.
    #[inline(always)]
    pub fn get(&mut self, at: usize, subspace: Option<&[u32]>, columns: Option<&[RankedColumn]>) -> u32 {
        const MANY_COLUMNS: usize = 2048;
        const AT_ONCE: usize = 64;
        let feature = |place: u32| subspace.map_or(place, |features| features[place as usize]);
        if let Some(columns) = columns
            && self.order.len() >= MANY_COLUMNS
            && at == self.drawn
        {
            for _ in at..self.order.len().min(at + AT_ONCE) {
                prefetch(&columns[feature(self.draw()) as usize].ranks);
            }
            for &place in &self.order[at..self.drawn] {
                if let Codes::Sparse { entries, .. } = &columns[feature(place) as usize].ranks {
                    prefetch(entries.as_ptr());
                }
            }
        }
        feature(self.place(at))
    }
}

/// How the search of one node stands.
pub struct Tally {
    pub counted: usize,
    pub varied: bool,
    /// Which of the first 64 features are known to be constant from here down.
    pub constants: u64,
}

impl Tally {
    /// Counts the feature if it is known to be constant, and says whether it needs a search.
    #[inline(always)]
    pub fn admit(&mut self, feature: u32, is_empty: bool) -> bool {
        let known = is_empty | (feature < 64) & (self.constants >> (feature % 64) & 1 != 0);
        self.counted += usize::from(known);
        !known
    }

    #[inline(always)]
    pub fn add(&mut self, features: &[u32], looks: &[Look]) {
        for (&feature, &look) in features.iter().zip(looks) {
            self.counted += usize::from(look != Look::Chance);
            self.varied |= look == Look::Varies;
            self.constants |= u64::from((look == Look::Constant) & (feature < 64)) << (feature % 64);
        }
    }
}
