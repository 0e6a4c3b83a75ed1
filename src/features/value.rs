//! A cell after its input has read it.

use crate::memory;
use std::borrow::Cow;

/// What encoders see of a cell. A time or a duration is a number of seconds.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Missing,
    Number(f64),
    Level(u32),
    /// A level that training never saw.
    Unseen,
    Text(&'a str),
    Vector(&'a [f32]),
    Sparse(&'a [u32], &'a [f32]),
}

impl Value<'_> {
    #[inline(always)]
    pub fn number(self) -> Option<f64> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }
}

/// A [`Value`] that may own its contents.
#[derive(Clone, Default)]
pub enum OwnedValue<'a> {
    #[default]
    Missing,
    Number(f64),
    Level(u32),
    Unseen(Cow<'a, str>),
    Text(Cow<'a, str>),
    Vector(Cow<'a, [f32]>),
    Sparse(Box<Entries<'a>>),
}

/// The indices and the values of a sparse row.
type Entries<'a> = (Cow<'a, [u32]>, Cow<'a, [f32]>);

impl OwnedValue<'_> {
    #[inline(always)]
    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Missing => Value::Missing,
            Self::Number(number) => Value::Number(*number),
            Self::Level(level) => Value::Level(*level),
            Self::Unseen(_) => Value::Unseen,
            Self::Text(text) => Value::Text(text),
            Self::Vector(vector) => Value::Vector(vector),
            Self::Sparse(entries) => Value::Sparse(&entries.0, &entries.1),
        }
    }

    #[inline(always)]
    pub fn into_owned(self) -> OwnedValue<'static> {
        match self {
            Self::Missing => OwnedValue::Missing,
            Self::Number(number) => OwnedValue::Number(number),
            Self::Level(level) => OwnedValue::Level(level),
            Self::Unseen(level) => OwnedValue::Unseen(level.into_owned().into()),
            Self::Text(text) => {
                memory::reserve(text.len());
                OwnedValue::Text(text.into_owned().into())
            }
            Self::Vector(vector) => {
                memory::reserve_for::<f32>(vector.len());
                OwnedValue::Vector(vector.into_owned().into())
            }
            Self::Sparse(entries) => {
                OwnedValue::Sparse(Box::new((entries.0.into_owned().into(), entries.1.into_owned().into())))
            }
        }
    }
}
