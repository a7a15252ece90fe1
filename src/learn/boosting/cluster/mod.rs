//! Histogram boosting on partitions that other machines hold.
//!
//! A [`Plan`] turns each partition into a [`Piece`]. The driver runs boosting's one loop, and
//! sends the pieces [`Request`]s through a [`Cluster`], which is the caller's transport.
//!
//! Invariants: a piece's state follows from its partition and the driver's journal, so a lost one
//! can be rebuilt. No sum depends on which machine holds a piece.

mod driver;
mod journal;
mod message;
mod piece;
mod plan;
#[cfg(test)]
mod tests;

pub use journal::Cluster;
pub use message::{Answer, Request};
pub use piece::Piece;
pub use plan::Plan;
