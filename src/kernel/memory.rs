//! Strided reads, and hints to the memory system.

use bytemuck::{Pod, Zeroable};

macro_rules! prefetcher {
    ($(#[$doc:meta])* $name:ident, $hint:ident) => {
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<T>(address: *const T) {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: a prefetch reads nothing and cannot fault.
            unsafe {
                std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::$hint }>(address.cast());
            }
            #[cfg(not(target_arch = "x86_64"))]
            let _ = address;
        }
    };
}

prefetcher! {
    /// Hints that `address` will be read next. Any address is harmless.
    prefetch, _MM_HINT_T0
}
prefetcher! {
    /// Hints that `address` will be read later, so it need not displace anything in L1.
    prefetch_far, _MM_HINT_T1
}

/// Zeros on huge pages where Linux offers them. Large arrays that are read in jumps otherwise
/// spend much of their time on page faults and address translation.
pub fn zeros<T: Zeroable>(len: usize) -> Vec<T> {
    let values = bytemuck::zeroed_vec::<T>(len);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let bytes = values.as_ptr().cast::<u8>();
        let skipped = bytes.align_offset(HUGE_PAGE);
        let whole = size_of_val(&values[..]).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if whole > 0 {
            // SAFETY: the range is within the vector, and the advice leaves its contents alone.
            unsafe { libc::madvise(bytes.add(skipped).cast_mut().cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
    values
}

/// Fills `out` from values that begin at byte `start` and lie `stride` bytes apart.
#[inline(always)]
pub fn read_strided<T: Pod, U>(
    bytes: &[u8],
    start: usize,
    stride: isize,
    out: &mut [U],
    convert: impl Fn(T) -> U,
) {
    let Some(steps) = out.len().checked_sub(1) else { return };
    let reach = isize::try_from(steps).ok().and_then(|steps| stride.checked_mul(steps));
    let last = reach.and_then(|reach| start.checked_add_signed(reach));
    assert!(
        last.and_then(|last| last.max(start).checked_add(size_of::<T>()))
            .is_some_and(|end| end <= bytes.len())
    );
    for (step, out) in out.iter_mut().enumerate() {
        // SAFETY: the first and the last value are within `bytes`, and any bytes are a `Pod`.
        *out = convert(unsafe {
            bytes.as_ptr().add(start).offset(step as isize * stride).cast::<T>().read_unaligned()
        });
    }
}

/// Floats that begin at a whole vector, so that no load or store straddles two cache lines.
#[derive(Clone, Default)]
pub struct Aligned(Vec<Four>);

#[derive(Clone, Copy)]
#[repr(C, align(32))]
struct Four([f64; 4]);

// SAFETY: it is four floats and no padding.
unsafe impl bytemuck::Zeroable for Four {}
// SAFETY: likewise.
unsafe impl bytemuck::Pod for Four {}

impl Aligned {
    /// Adds zeros until there are at least `len`.
    #[inline(always)]
    pub fn reach(&mut self, len: usize) {
        if self.len() < len {
            self.0.resize(len.div_ceil(4), Four([0.0; 4]));
        }
    }
}

impl std::ops::Deref for Aligned {
    type Target = [f64];

    #[inline(always)]
    fn deref(&self) -> &[f64] {
        bytemuck::cast_slice(&self.0)
    }
}

impl std::ops::DerefMut for Aligned {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
