//! A model as bytes: a signature, a version, a checksum, and the model in postcard's encoding.
//!
//! Invariant: a released version stays readable, so any change to a serialised type needs a
//! new version and a migration.

use crate::error::ensure;
use crate::{Error, Model, Result};

const SIGNATURE: &[u8; 8] = b"\x89weald\r\n";
const VERSION: u32 = 1;
const HEADER: usize = 16;

impl Model {
    /// The same bytes on every platform.
    pub fn to_bytes(&self) -> Vec<u8> {
        let header = [&SIGNATURE[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
        let mut bytes = postcard::to_extend(self, header).expect("writing to a vector cannot fail");
        let checksum = crc32fast::hash(&bytes[HEADER..]);
        bytes[HEADER - 4..HEADER].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        ensure!(bytes.len() >= HEADER && bytes.starts_with(SIGNATURE), "These bytes are not a weald model.");
        let [version, checksum] = [2, 3].map(|word| u32::from_le_bytes(bytes.as_chunks().0[word]));
        ensure!(
            version == VERSION,
            "This model has format {version}, but this weald reads format {VERSION}. Upgrade weald."
        );
        let damaged = |cause: String| {
            Error::Invalid(format!("This saved model is damaged: {cause}. Restore it from a copy."))
        };
        if checksum != crc32fast::hash(&bytes[HEADER..]) {
            return Err(damaged("its checksum is wrong".into()));
        }
        let model: Self =
            postcard::from_bytes(&bytes[HEADER..]).map_err(|error| damaged(error.to_string()))?;
        model.check().map_err(|error| damaged(error.to_string()))?;
        Ok(model)
    }
}
