//! The inner loops, and the only `unsafe` outside the bindings.
//!
//! Invariants: every signature is safe, and every kernel gives the same bits on every
//! instruction set, because lane counts are fixed and multiply-add is fused only where the
//! product is exact.
//! Kernels are generic over a [`Simd`] token and always inlined, so that a caller pays for
//! `dispatch!` once around a whole stretch of work.

#![allow(unsafe_code)]

pub mod abreast;
pub mod bitmap;
pub mod blend;
pub mod cells;
pub mod crew;
pub mod fill;
pub mod flock;
pub mod keys;
pub mod levels;
pub mod logit;
pub mod math;
pub mod memory;
pub mod order;
pub mod pairwise;
pub mod partition;
pub mod quantize;
pub mod rank;
pub mod scan;
pub mod scores;
pub mod shapley;
pub mod sieve;
pub mod splits;
#[cfg(test)]
mod tests;
pub mod tile;
pub mod walk;

pub use fearless_simd::Simd;

#[cfg(target_endian = "big")]
compile_error!("weald's kernels assume a little-endian machine");

/// Runs the body with a token for the best instruction set that this CPU has.
#[doc(hidden)]
#[macro_export]
macro_rules! dispatch {
    ($simd:pat => $body:expr) => {{
        // Two x86 variants instead of the library's four halve the code size.
        #[cfg(target_arch = "x86_64")]
        match $crate::kernel::avx2() {
            Some(token) => fearless_simd::Simd::vectorize(
                token,
                #[inline(always)]
                || {
                    let $simd = token;
                    $body
                },
            ),
            None => fearless_simd::Simd::vectorize(
                $crate::kernel::sse2(),
                #[inline(never)]
                || {
                    let $simd = $crate::kernel::sse2();
                    $body
                },
            ),
        }
        #[cfg(not(target_arch = "x86_64"))]
        {
            fearless_simd::dispatch!(fearless_simd::Level::new(), $simd => $body)
        }
    }};
}

#[cfg(test)]
thread_local!(static BASELINE_ONLY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Runs `test` on this thread with the best instruction set, then with the baseline.
#[cfg(test)]
pub(crate) fn on_each_instruction_set<R>(test: impl Fn() -> R) -> [R; 2] {
    [false, true].map(|baseline| {
        BASELINE_ONLY.set(baseline);
        let result = test();
        BASELINE_ONLY.set(false);
        result
    })
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn avx2() -> Option<fearless_simd::Avx2> {
    #[cfg(test)]
    if BASELINE_ONLY.get() {
        return None;
    }
    fearless_simd::Level::new().as_avx2()
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn sse2() -> fearless_simd::Sse2 {
    let baseline = fearless_simd::Level::baseline();
    baseline.as_sse2().expect("every x86-64 has SSE2")
}
