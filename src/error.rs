//! The one error type.

/// Why a call failed. Messages name the column or parameter, the value and the remedy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad data, a bad setting or a bad saved model.
    #[error("{0}")]
    Invalid(String),
    /// The job needs more memory than the process can get.
    #[error("{0}")]
    Memory(String),
    /// The caller asked for the work to stop.
    #[error("the work was interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    }};
}
pub(crate) use ensure;
