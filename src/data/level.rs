//! The levels of a categorical feature, matched by value.

use std::cmp::{Ordering, Reverse};
use std::fmt;
use std::hash::BuildHasher;
use std::sync::OnceLock;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};

use super::text::parse_number;

/// A column with more levels than this pools those seen only once.
const MOST_UNPOOLED: usize = 32;
/// Beyond this many codes the rarest levels are pooled too.
const MAX_CODES: usize = 65_535;

/// One value of a categorical column. 3 and 3.0 are the same level.
#[derive(Clone, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub enum Level {
    Integer(i128),
    /// Never a whole number or NaN: see [`Level::number`].
    Real(f64),
    Text(String),
}

impl Level {
    /// None for NaN.
    pub fn number(value: f64) -> Option<Self> {
        let whole = value.fract() == 0.0 && value.abs() < 1e38;
        (!value.is_nan()).then_some(if whole { Self::Integer(value as i128) } else { Self::Real(value) })
    }

    /// The number that this is or spells, NaN for blank text, or None.
    pub(super) fn to_number(&self) -> Option<f64> {
        match self {
            Self::Integer(value) => Some(*value as f64),
            Self::Real(value) => Some(*value),
            Self::Text(text) => match text.trim() {
                "True" | "true" | "TRUE" => Some(1.0),
                "False" | "false" | "FALSE" => Some(0.0),
                text => parse_number(text),
            },
        }
    }

    pub(super) fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) if text.trim().is_empty())
    }

    /// The same for a number and for text that spells it.
    fn numeric_key(&self) -> Option<(i128, u64)> {
        let spelled = match self {
            Self::Text(text) => {
                text.trim().parse().ok().map(Self::Integer).or_else(|| Self::number(self.to_number()?))?
            }
            number => number.clone(),
        };
        match spelled {
            Self::Integer(value) => Some((value, 0)),
            other => Some((0, other.to_number()?.to_bits())),
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).unwrap_or(Ordering::Equal)
    }
}

impl From<&str> for Level {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl fmt::Display for Level {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer(value) => value.fmt(out),
            Self::Real(value) => value.fmt(out),
            Self::Text(text) if text.chars().nth(60).is_some() => {
                write!(out, "'{}…'", text.chars().take(60).collect::<String>())
            }
            Self::Text(text) => write!(out, "'{text}'"),
        }
    }
}

/// The first few levels, for a message.
pub(super) fn list<'a>(levels: impl ExactSizeIterator<Item = &'a Level>) -> String {
    const SHOWN: usize = 5;
    let more = levels.len().saturating_sub(SHOWN);
    let shown = levels.take(SHOWN).map(Level::to_string).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// Sorts levels, and adds up the counts of equal ones.
pub(super) fn join_equal(counted: &mut Vec<(Level, usize)>) {
    counted.sort_by(|a, b| a.0.compare(&b.0));
    counted.dedup_by(|later, first| {
        let same = later.0 == first.0;
        first.1 += if same { later.1 } else { 0 };
        same
    });
}

/// The levels seen in training, sorted by value, and the code that trees know each by.
#[derive(Clone, Serialize, Deserialize)]
pub struct Levels {
    coded: Vec<(Level, u32)>,
    codes: usize,
    ordered: bool,
    #[serde(skip)]
    by_number: OnceLock<FxHashMap<(i128, u64), Option<usize>>>,
    /// Places of text levels by their hash. It is a hint, since two may share one.
    #[serde(skip)]
    by_hash: OnceLock<FxHashMap<u64, usize>>,
}

impl Levels {
    /// From each level and its count of rows. Ordered levels come in their order.
    pub(super) fn new(mut counted: Vec<(Level, usize)>, ordered: bool) -> Self {
        let mut pooled = vec![false; counted.len()];
        if !ordered {
            join_equal(&mut counted);
            if counted.len() > MOST_UNPOOLED {
                let mut commonest: Vec<usize> = (0..counted.len()).collect();
                commonest.sort_by_key(|&level| Reverse(counted[level].1));
                for (place, &level) in commonest.iter().enumerate() {
                    pooled[level] = counted[level].1 < 2 || place >= MAX_CODES - 1;
                }
            }
        }
        let mut codes = u32::from(pooled.contains(&true));
        let code = |((level, _), pooled): ((Level, usize), bool)| {
            codes += u32::from(!pooled);
            (level, if pooled { 0 } else { codes - 1 })
        };
        let mut coded: Vec<_> = counted.into_iter().zip(pooled).map(code).collect();
        coded.sort_by(|a, b| a.0.compare(&b.0));
        Self { coded, codes: codes as usize, ordered, by_number: OnceLock::new(), by_hash: OnceLock::new() }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Level, u32)> {
        self.coded.iter().map(|(level, code)| (level, *code))
    }

    pub(super) fn is_sound(&self) -> bool {
        self.codes <= self.coded.len()
            && self
                .coded
                .iter()
                .all(|(level, code)| (*code as usize) < self.codes && level.partial_cmp(level).is_some())
    }

    /// How many codes there are. Rare levels share one.
    pub fn codes(&self) -> usize {
        self.codes
    }

    /// Ordered levels split like numbers, by a threshold on their codes.
    pub fn is_ordered(&self) -> bool {
        self.ordered
    }

    /// Failing an exact match, a number matches the one level that spells it, and the
    /// reverse: a small batch read from a file often has another type than the whole did.
    pub fn code(&self, level: &Level) -> Option<u32> {
        let searched = || self.coded.binary_search_by(|(known, _)| known.compare(level)).ok();
        let exact = self.hinted(level).or_else(searched);
        let is_text = |level: &Level| matches!(level, Level::Text(_));
        let respelled = || {
            let found = (*self.by_number().get(&level.numeric_key()?)?)?;
            (is_text(level) != is_text(&self.coded[found].0)).then_some(found)
        };
        exact.or_else(respelled).map(|found| self.coded[found].1)
    }

    fn hinted(&self, level: &Level) -> Option<usize> {
        let hash = |level: &Level| {
            if let Level::Text(text) = level { Some(FxBuildHasher.hash_one(text)) } else { None }
        };
        let key = hash(level)?;
        let hashed = || {
            self.iter().enumerate().filter_map(|(place, (level, _))| Some((hash(level)?, place))).collect()
        };
        self.by_hash.get_or_init(hashed).get(&key).copied().filter(|&place| self.coded[place].0 == *level)
    }

    fn by_number(&self) -> &FxHashMap<(i128, u64), Option<usize>> {
        self.by_number.get_or_init(|| {
            let mut found = FxHashMap::default();
            for (index, (level, _)) in self.coded.iter().enumerate() {
                if let Some(key) = level.numeric_key() {
                    found.entry(key).and_modify(|only| *only = None).or_insert(Some(index));
                }
            }
            found
        })
    }
}
