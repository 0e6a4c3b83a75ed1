//! The numbers of one chunk of a block, wherever they lie.

use std::borrow::Cow;
use std::ops::Deref;

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};

#[derive(Clone)]
pub enum Values<'a, T: ArrowNativeType> {
    Borrowed(&'a [T]),
    /// These are in memory, or in a mapped file.
    Shared(ScalarBuffer<T>),
}

impl<T: ArrowNativeType> Deref for Values<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::Borrowed(values) => values,
            Self::Shared(values) => values,
        }
    }
}

impl<T: ArrowNativeType> From<Buffer> for Values<'_, T> {
    fn from(buffer: Buffer) -> Self {
        Self::Shared(buffer.into())
    }
}

impl<T: ArrowNativeType> From<Vec<T>> for Values<'_, T> {
    fn from(values: Vec<T>) -> Self {
        Self::Shared(values.into())
    }
}

impl<'a, T: ArrowNativeType> From<Cow<'a, [T]>> for Values<'a, T> {
    fn from(values: Cow<'a, [T]>) -> Self {
        match values {
            Cow::Borrowed(values) => Self::Borrowed(values),
            Cow::Owned(values) => values.into(),
        }
    }
}
