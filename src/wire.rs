//! What the processes of one fit send each other. They run one build, so it has no version.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn write(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, Vec::new()).expect("writing to a vector cannot fail")
}

pub fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|cause| {
        Error::Invalid(format!("A message cannot be read ({cause}). Install the same weald on every worker."))
    })
}
