//! Gram matrices and their Cholesky factors. Only the lower triangle of a matrix is ever read or written.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::traits::RealField;
use faer::traits::math_utils::{from_f64, one};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::NdFloat;

use super::vectorised;
use crate::memory::{self, Account};

/// A factorisation that fails is tried again with this many times the jitter.
const JITTER_GROWTH: f64 = 10.0;
/// A matrix that fails even with this jitter is not finite, so only its diagonal is used.
const MAX_JITTER: f64 = 1e3;

/// A product of square matrices of this size is large enough for faer to pack them.
const PACKED_SIZE: usize = 64;

/// Call this before faer. At a thread's first large product it allocates a buffer that is sized by the processor's cache,
/// and keeps it. That is made to happen here, where it is reserved, and charged to no job or model.
pub fn prepare_thread() {
    /// What it took on the last thread.
    static BUFFER_BYTES: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static IS_PREPARED: Cell<bool> = const { Cell::new(false) });
    if IS_PREPARED.get() {
        return;
    }
    memory::reserve(BUFFER_BYTES.load(Relaxed));
    let account = Account::default();
    let square = || Mat::<f32>::zeros(PACKED_SIZE, PACKED_SIZE);
    drop(account.run(|| Ok(square() * square())));
    BUFFER_BYTES.store(account.held() as usize, Relaxed);
    IS_PREPARED.set(true);
}

/// `sum += vectors · vectorsᵀ`.
pub fn add_gram<T: RealField>(sum: MatMut<T>, vectors: MatRef<T>) {
    use BlockStructure::{Rectangular, TriangularLower};
    prepare_thread();
    matmul(
        sum,
        TriangularLower,
        Accum::Add,
        vectors,
        Rectangular,
        vectors.transpose(),
        Rectangular,
        one::<T>(),
        Par::Seq,
    );
}

/// A Cholesky factor. The matrix is scaled to a unit diagonal first, so the units of its columns do not matter.
pub struct Cholesky<T> {
    /// The columns of the triangle, one after another.
    packed: Vec<T>,
    /// One over the root of each diagonal entry of the matrix.
    scales: Vec<T>,
}

impl<T: RealField + NdFloat> Cholesky<T> {
    /// Raises the diagonal by the share `jitter`, or by as much more as a singular matrix needs.
    pub fn new(matrix: MatRef<T>, mut jitter: f64) -> Self {
        let size = matrix.nrows();
        let zero = from_f64::<T>(0.0);
        let unit = from_f64::<T>(1.0);
        let scale = |i| Some(matrix[(i, i)]).filter(|&entry| entry > zero).map_or(zero, |entry| unit / entry.sqrt());
        let scales: Vec<T> = (0..size).map(scale).collect();
        prepare_thread();
        memory::reserve_for::<T>(size * size);
        let mut lower = Mat::<T>::zeros(size, size);
        let mut memory = MemBuffer::new(cholesky_in_place_scratch::<T>(size, Par::Seq, Default::default()));
        loop {
            for (j, &scale) in scales.iter().enumerate() {
                let source = matrix.col(j).try_as_col_major().expect("column-major").as_slice();
                let column = &mut lower.col_as_slice_mut(j)[j..];
                for ((entry, &source), &other) in column.iter_mut().zip(&source[j..]).zip(&scales[j..]) {
                    *entry = if jitter < MAX_JITTER { source * scale * other } else { zero };
                }
                column[0] = from_f64(1.0 + jitter);
            }
            let stack = MemStack::new(&mut memory);
            if cholesky_in_place(lower.as_mut(), Default::default(), Par::Seq, stack, Default::default()).is_ok() {
                break;
            }
            jitter *= JITTER_GROWTH;
        }
        let mut packed = memory::with_capacity(size * (size + 1) / 2);
        (0..size).for_each(|j| packed.extend_from_slice(&lower.col_as_slice(j)[j..]));
        Self { packed, scales }
    }

    /// The least share of a column's length that the columns before it leave unexplained.
    pub fn least_pivot(&self) -> T {
        let starts =
            (1..=self.scales.len()).rev().scan(0, |start, length| Some(std::mem::replace(start, *start + length)));
        starts.map(|start| self.packed[start]).fold(from_f64(1.0), T::min)
    }

    /// Replaces `x` by `matrix⁻¹ x`.
    pub fn solve(&self, x: &mut [T]) {
        let rescale = |x: &mut [T]| x.iter_mut().zip(&self.scales).for_each(|(x, &scale)| *x *= scale);
        rescale(x);
        vectorised(
            #[inline(always)]
            || {
                let size = x.len();
                let mut start = 0;
                for j in 0..size {
                    let column = &self.packed[start..][..size - j];
                    x[j] /= column[0];
                    let solved = x[j];
                    x[j + 1..].iter_mut().zip(&column[1..]).for_each(|(x, &entry)| *x -= entry * solved);
                    start += size - j;
                }
                for j in (0..size).rev() {
                    start -= size - j;
                    let column = &self.packed[start..][..size - j];
                    x[j] = (x[j] - dot(&column[1..], &x[j + 1..])) / column[0];
                }
            },
        );
        rescale(x);
    }
}

#[inline(always)]
fn dot<T: NdFloat>(a: &[T], b: &[T]) -> T {
    let (a, a_rest) = a.as_chunks::<16>();
    let (b, b_rest) = b.as_chunks::<16>();
    let mut lanes = [T::zero(); 16];
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| lanes[lane] += a[lane] * b[lane]);
    }
    lanes.iter_mut().zip(a_rest.iter().zip(b_rest)).for_each(|(lane, (&a, &b))| *lane += a * b);
    let quarter: [T; 4] = std::array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    (quarter[0] + quarter[2]) + (quarter[1] + quarter[3])
}
