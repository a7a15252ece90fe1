//! A model as bytes: a header, then its kind and the model in postcard's encoding.
//!
//! Invariant: a released version stays readable, so any change to a serialised type needs a
//! new version and a migration. `docs/format.md` has the layout.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::ensure;
use crate::{Error, Result, room};

const SIGNATURE: &[u8; 8] = b"\x89weald\r\n";
const VERSION: u32 = 1;
/// The signature, the version, the checksum of all that follows, and the whole length.
pub const HEADER: usize = 24;

/// A fitted model that can be saved and loaded.
pub trait Saved: Serialize + DeserializeOwned {
    /// What messages call it. It is also written to the bytes, so it never changes.
    const KIND: &str;

    /// Checks what prediction relies on, for a model that came from outside.
    fn check(&self) -> Result<()>;

    /// The same bytes on every platform.
    fn to_bytes(&self) -> Vec<u8> {
        seal(Self::KIND, |bytes| append(self, bytes))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        room::ensure(2.0 * bytes.len() as f64, || format!("Loading this {}", Self::KIND))?;
        let (model, rest) = postcard::take_from_bytes::<Self>(unseal(Self::KIND, bytes)?).map_err(damaged)?;
        if !rest.is_empty() {
            return Err(damaged("it goes on past its end"));
        }
        model.check().map_err(damaged)?;
        Ok(model)
    }
}

fn append(value: &(impl Serialize + ?Sized), bytes: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("writing to a vector cannot fail")
}

/// A header and a kind, then what `write` appends.
pub fn seal(kind: &str, write: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Vec<u8> {
    let mut bytes = write(append(kind, vec![0; HEADER]));
    let (checksum, length) = (crc32fast::hash(&bytes[HEADER..]), bytes.len() as u64);
    let header = [&SIGNATURE[..], &VERSION.to_le_bytes(), &checksum.to_le_bytes(), &length.to_le_bytes()];
    bytes[..HEADER].copy_from_slice(&header.concat());
    bytes
}

/// Checks the header with which some `length` bytes begin, so that the rest need not be read in vain.
pub fn check_header(start: &[u8], length: u64) -> Result<()> {
    ensure!(length > 0, "This is empty, and not a saved weald model. Restore it from a copy.");
    ensure!(
        SIGNATURE.starts_with(&start[..start.len().min(SIGNATURE.len())]),
        "This is not a saved weald model. If pickle or joblib wrote it, open it with that."
    );
    let Some(header) = start.first_chunk::<HEADER>() else {
        return Err(damaged(format!("it is cut short, at {length} bytes")));
    };
    let (version, expected) =
        (u32::from_le_bytes(header.as_chunks().0[2]), u64::from_le_bytes(header.as_chunks().0[2]));
    ensure!(
        version <= VERSION,
        "This model has format {version}, but this weald reads formats up to {VERSION}. Upgrade weald."
    );
    match length {
        _ if version == 0 => Err(damaged("its format is 0")),
        _ if length < expected => Err(damaged(format!("it is cut short, at {length} of {expected} bytes"))),
        _ if length > expected => Err(damaged(format!("it has {length} bytes, and should have {expected}"))),
        _ => Ok(()),
    }
}

/// What [`seal`] was given to write.
pub fn unseal<'a>(kind: &str, bytes: &'a [u8]) -> Result<&'a [u8]> {
    check_header(bytes, bytes.len() as u64)?;
    if u32::from_le_bytes(bytes.as_chunks().0[3]) != crc32fast::hash(&bytes[HEADER..]) {
        return Err(damaged("its checksum is wrong"));
    }
    let (found, rest): (&str, _) = postcard::take_from_bytes(&bytes[HEADER..]).map_err(damaged)?;
    ensure!(found == kind, "This is a saved {found:.40}, and not the {kind} that was expected.");
    Ok(rest)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("This saved model is damaged: {cause}. Restore it from a copy."))
}
