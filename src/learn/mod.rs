//! The learners. None of them imports another.

pub mod adaboost;
pub mod bart;
pub mod boosting;
pub mod forest;
pub mod logistic;
#[cfg(test)]
mod tests;
