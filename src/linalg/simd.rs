//! What the kernels ask of the processor: vector instructions, which are chosen at run time, and prefetching.

use std::cell::Cell;

use pulp::{Arch, WithSimd};

const CACHE_LINE_BYTES: usize = 64;

thread_local! {
    static INSTRUCTIONS: Cell<Arch> = Cell::new(Arch::new());
}

/// A set of vector instructions that this processor has. Each set sums in a different order, so a test can use the
/// narrower ones to see what other processors would compute.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet(Arch);

impl InstructionSet {
    /// Every set that the kernels can use here. The first is the widest, which is the default.
    pub fn available() -> Vec<Self> {
        let mut sets = vec![Arch::new()];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
        sets.push(Arch::Scalar);
        sets.dedup_by_key(|arch| std::mem::discriminant(arch));
        sets.into_iter().map(Self).collect()
    }

    /// Makes the kernels use this set on the calling thread. A rayon pool can call it from its `start_handler`.
    pub fn use_on_this_thread(self) {
        INSTRUCTIONS.set(self.0);
    }
}

/// Runs `kernel` with this thread's instruction set. Every vectorised kernel goes through here.
#[inline(always)]
pub(super) fn dispatch<K: WithSimd>(kernel: K) -> K::Output {
    INSTRUCTIONS.get().dispatch(kernel)
}

/// Compiles `work` for each set of vector instructions and runs the one in use.
/// Whatever `work` calls must be inlined to benefit.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    dispatch(work)
}

/// Asks for the cache lines that hold `values`, without waiting for them.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    for line in values.chunks(CACHE_LINE_BYTES / size_of::<T>()) {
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
