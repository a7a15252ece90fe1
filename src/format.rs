//! A model as bytes: a signature, a version, a checksum, then its kind and the model in
//! postcard's encoding.
//!
//! Invariant: a released version stays readable, so any change to a serialised type needs a
//! new version and a migration.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::ensure;
use crate::{Error, Result};

const SIGNATURE: &[u8; 8] = b"\x89weald\r\n";
const VERSION: u32 = 1;
const HEADER: usize = 16;

/// A fitted model that can be saved and loaded.
pub trait Saved: Serialize + DeserializeOwned {
    /// What messages call it. It is also written to the bytes, so it never changes.
    const KIND: &str;

    /// Checks what prediction relies on, for a model that came from outside.
    fn check(&self) -> Result<()>;

    /// The same bytes on every platform.
    fn to_bytes(&self) -> Vec<u8> {
        let header = [&SIGNATURE[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
        let mut bytes =
            postcard::to_extend(&(Self::KIND, self), header).expect("writing to a vector cannot fail");
        let checksum = crc32fast::hash(&bytes[HEADER..]);
        bytes[HEADER - 4..HEADER].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.len() >= HEADER && bytes.starts_with(SIGNATURE), "These bytes are not a weald model.");
        let [version, checksum] = [2, 3].map(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        ensure!(
            version == VERSION,
            "This model has format {version}, but this weald reads format {VERSION}. Upgrade weald."
        );
        if checksum != crc32fast::hash(&bytes[HEADER..]) {
            return Err(damaged("its checksum is wrong"));
        }
        let (kind, rest): (&str, _) = postcard::take_from_bytes(&bytes[HEADER..]).map_err(damaged)?;
        ensure!(kind == Self::KIND, "These bytes hold a {kind}, not a {}.", Self::KIND);
        let model: Self = postcard::from_bytes(rest).map_err(damaged)?;
        model.check().map_err(damaged)?;
        Ok(model)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("This saved model is damaged: {cause}. Restore it from a copy."))
}
