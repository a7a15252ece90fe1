//! From a user's table to what the growers read: borrowed columns, the schema, ranks and bins.

pub mod bins;
mod census;
pub mod codes;
pub mod cuts;
mod dataset;
mod distinct;
mod encoded;
mod features;
mod fingerprint;
pub mod groups;
mod kept;
mod level;
pub mod ranks;
mod schema;
pub mod sketch;
mod sparse;
mod table;
mod terms;
mod text;
mod usage;
mod view;

pub use census::{Agreement, Census};
pub(crate) use dataset::select;
pub use dataset::{Dataset, Labels, MAX_ROWS, Target};
pub(crate) use encoded::{Encoded, LARGEST_NUMBER, Numbers, TileBuffer};
pub use features::{Features, Unseen};
pub(crate) use kept::Kept;
pub use level::{Level, Levels};
pub use schema::Schema;
pub use sparse::{Csr, Indices};
pub use table::{Coding, Column, Table};
pub use terms::{Meaning, Reference, Terms};
pub(crate) use usage::Usage;
pub use view::{Dtype, Element, Rows, View};
