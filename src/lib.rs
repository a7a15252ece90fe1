//! Decision trees, forests, boosting, BART and logistic regression for tables as they are.
//!
//! ```
//! use weald::data::{Dataset, Table, Target};
//! use weald::{Exec, Forest};
//!
//! let values: Vec<f32> = (0..200).flat_map(|row| [row as f32, (row % 7) as f32]).collect();
//! let labels = (0..200).map(|row| u32::from(row >= 100)).collect();
//! let (table, exec) = (Table::from_rows(&values, 2)?, Exec::default());
//! let data = Dataset::new(&table, Target::classes(labels, 2), None, &[], &exec)?;
//! let model = Forest::default().fit(&data, &exec)?;
//!
//! let probabilities = model.predict(&Table::from_rows(&[180.0, 3.0], 2)?, &exec)?;
//! assert!(probabilities.values[1] > 0.9);
//! # Ok::<(), weald::Error>(())
//! ```

#![deny(unsafe_code)]

pub mod data;
mod error;
mod exec;
#[doc(hidden)] // Public for the fuzzer only.
pub mod format;
mod grow;
pub mod interval;
#[doc(hidden)] // Public for the benchmarks only.
pub mod kernel;
mod learn;
mod linalg;
mod loss;
pub mod metrics;
pub mod model;
#[cfg(feature = "python")]
mod python;
mod quantile;
mod rng;
mod room;
mod wire;

pub use error::{Error, Result};
pub use exec::{Exec, Progress};
pub use format::Saved;
pub use grow::binned::Interactions;
pub use grow::prune::WeakestLink;
pub use grow::sample::{ClassWeights, Resampling};
pub use grow::{Growth, Size, Thresholds};
pub use learn::adaboost::{AdaBoost, AdaBoosted, RowLoss};
pub use learn::bart;
#[doc(hidden)] // Its messages change from build to build.
pub use learn::boosting::cluster;
pub use learn::boosting::{
    Boosted, Boosting, EarlyStopping, Extras, Histogram, History, Hooks, Round, Trees, Validation, Verdict,
};
pub use learn::forest::{Forest, Sampler, Sampling, Subspace};
pub use learn::logistic::partitioned as logistic_partitions;
pub use learn::logistic::{Collinear, Logistic, LogisticFit, MOST_COEFFICIENTS, Penalty};
pub use loss::Loss;
pub use model::{Criterion, Linear, Model};
