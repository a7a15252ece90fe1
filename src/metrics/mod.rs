//! How well scores tell two classes apart, whatever model they come from.
//!
//! Invariants: a row is called positive when its score is at least the threshold, equal scores are
//! never told apart, and no result depends on the number of threads. Wherever there is a value for
//! each class, the negative one comes first.
//!
//! ```
//! use weald::Exec;
//! use weald::metrics::{Sample, Scores};
//!
//! let sample = Sample::new(&[0, 0, 1, 1], Scores::F64(&[0.1, 0.6, 0.4, 0.9]), None)?;
//! assert_eq!(sample.summary(0.5, f64::EPSILON, &Exec::default())?.auc, 0.75);
//! # Ok::<(), weald::Error>(())
//! ```

mod buckets;
mod compare;
mod curve;
mod delong;
mod sample;
mod summary;
mod sweep;

pub use compare::Comparison;
pub use curve::{Curve, Tally};
pub use sample::{Sample, Scores};
pub use summary::{Block, Summary};
