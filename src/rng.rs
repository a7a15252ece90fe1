//! Seeded random streams.
//!
//! Invariant: a stream depends only on the seed, its purpose and its index, never on
//! which thread draws from it or when.

use rand_distr::Distribution;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng as _, SeedableRng};
use serde::{Deserialize, Serialize};

/// What a stream is for. The numbers are part of every seeded result.
#[derive(Clone, Copy)]
pub enum Purpose {
    Bootstrap = 1,
    Features = 2,
    BinSample = 3,
    Validation = 4,
    Subspace = 5,
    Subsample = 6,
    Chain = 7,
    Sweep = 8,
    Shuffle = 16,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    pub fn new(seed: u64, purpose: Purpose, index: usize) -> Self {
        let key = Xoshiro256PlusPlus::seed_from_u64(seed).next_u64();
        let name = (purpose as u64) << 56 | index as u64;
        Self(Xoshiro256PlusPlus::seed_from_u64(key ^ name))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform on `0..bound`, with a bias under `bound / 2^64`.
    #[inline]
    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Uniform on `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    #[inline(always)]
    pub fn sample(&mut self, distribution: impl Distribution<f64>) -> f64 {
        distribution.sample(&mut self.0)
    }

    /// How many of `trials` succeed. `chance` must be from 0 to 1.
    pub fn binomial(&mut self, trials: u64, chance: f64) -> u64 {
        rand_distr::Binomial::new(trials, chance).expect("a chance").sample(&mut self.0)
    }

    /// A gamma variate of scale 1. `shape` must be positive.
    pub fn gamma(&mut self, shape: f64) -> f64 {
        self.sample(rand_distr::Gamma::new(shape, 1.0).expect("a positive shape"))
    }

    /// One step of a shuffle: moves a random one of `items[at..]` to `at` and returns it.
    #[inline]
    pub fn draw<T: Copy>(&mut self, items: &mut [T], at: usize) -> T {
        items.swap(at, at + self.below(items.len() - at));
        items[at]
    }

    /// Marks exactly `wanted` of `count` places, each set as likely as any other.
    pub fn marks(&mut self, mut wanted: usize, count: usize) -> impl Iterator<Item = bool> {
        (0..count).map(move |place| {
            let chosen = self.below(count - place) < wanted;
            wanted -= usize::from(chosen);
            chosen
        })
    }

    pub fn choose(&mut self, wanted: usize, count: usize) -> Vec<bool> {
        self.marks(wanted, count).collect()
    }
}

/// The places of the marks.
pub fn marked(marks: impl Iterator<Item = bool>) -> Vec<u32> {
    marks.enumerate().filter_map(|(place, marked)| marked.then_some(place as u32)).collect()
}
