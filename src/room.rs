//! Asks for memory before it is needed, since an allocation that fails ends the process.

use crate::kernel::memory::zeros;
use crate::{Error, Exec, Result};

/// Less than this is taken for granted.
const SMALL: f64 = 16e6;

/// Less than this is not worth reading a container's limit for.
const MODEST: f64 = 128e6;

/// Fails unless this many more bytes can be had. `job` names what needs them.
pub(crate) fn ensure(bytes: f64, job: impl FnOnce() -> String) -> Result<()> {
    if bytes < SMALL || ((bytes < MODEST || bytes <= container_limit()) && can_reserve(bytes as usize)) {
        return Ok(());
    }
    Err(Error::Memory(format!(
        "{} needs at least {:.2} GB, which this process cannot get. Use less, or give it more memory.",
        job(),
        bytes / 1e9
    )))
}

/// For a loop whose steps keep memory, of which the last kept `bytes`: fails before they run out.
pub(crate) fn ensure_next_steps(bytes: usize, exec: &Exec, job: &str) -> Result<()> {
    let next = 4.0 * (bytes * exec.threads()) as f64;
    ensure(if next > SMALL / 16.0 { next.max(SMALL) } else { 0.0 }, || format!("The rest of {job}"))
}

pub(crate) fn ensure_results(rows: usize, width: usize) -> Result<()> {
    ensure(8.0 * rows as f64 * width as f64, || format!("A result of {rows} rows with {width} values each"))
}

/// `width` zeros for each row, for a result.
pub(crate) fn results(rows: usize, width: usize) -> Result<Vec<f64>> {
    ensure_results(rows, width).map(|()| zeros(rows * width))
}

/// No page is touched, so this costs two system calls.
fn can_reserve(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let reserved = trial.try_reserve_exact(bytes).is_ok();
    std::hint::black_box(&trial);
    reserved
}

/// A container's limit refuses no allocation: it kills the process that uses too much.
fn container_limit() -> f64 {
    #[cfg(target_os = "linux")]
    {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        if let Some(limits) = system.cgroup_limits() {
            return (limits.total_memory + limits.free_swap) as f64;
        }
    }
    f64::INFINITY
}
