//! The design matrix and the kernels that multiply by it.

mod dense;
mod design;
pub mod factor;
pub mod math;
mod parts;
mod selection;
mod sparse;
mod sweep;
pub mod vector;

pub use dense::Dense;
pub use design::{Block, Design};
pub use selection::Selection;
pub use sparse::{Codes, Csr, Sparse};
pub use sweep::{Sweep, TILE_ROWS};

/// Compiles `work` for each set of vector instructions and runs the best that this processor has.
/// Whatever `work` calls must be inlined to benefit.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Asks for the cache lines that hold `values`, without waiting for them.
#[inline(always)]
fn prefetch<T>(values: &[T]) {
    for line in values.chunks(64 / size_of::<T>()) {
        prefetch_line(line.as_ptr());
    }
}

#[inline(always)]
fn prefetch_line<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: a prefetch reads nothing and never faults, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(value.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
