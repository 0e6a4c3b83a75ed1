//! Tensors, as JSON or as little-endian bytes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::error::{Code, Result, bail, ensure};
use crate::memory;
use crate::table::{Cell, Column, ColumnBuilder};

/// From here on an `f64` cannot hold every integer, so the digits are kept as well.
const FIRST_INEXACT_INTEGER: i128 = 1 << 53;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Datatype {
    Bool,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Int8,
    Int16,
    Int32,
    Int64,
    Fp16,
    Fp32,
    Fp64,
    Bytes,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct TensorInfo {
    pub name: String,
    pub datatype: Datatype,
    /// In metadata, −1 stands for any number of rows.
    pub shape: Vec<i64>,
}

impl TensorInfo {
    pub fn new(name: &str, datatype: Datatype, width: usize) -> Self {
        Self { name: name.to_owned(), datatype, shape: vec![-1, width as i64] }
    }
}

#[derive(Deserialize, ToSchema)]
pub struct Tensor {
    #[serde(flatten)]
    pub info: TensorInfo,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub parameters: Option<Map<String, Value>>,
    /// Flat or nested, row by row. Left out when the data is binary.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

pub fn parameter<'a>(parameters: &'a Option<Map<String, Value>>, name: &str) -> Option<&'a Value> {
    parameters.as_ref()?.get(name)
}

/// One value of a tensor.
pub enum Element<'a> {
    /// NaN stands for a missing value.
    Number(f64),
    Integer(i128),
    Text(Cow<'a, str>),
}

impl Element<'_> {
    fn of_json(value: &Value) -> Element<'_> {
        match value {
            Value::Null => Element::Number(f64::NAN),
            Value::Number(number) => {
                number.as_i128().map_or(Element::Number(number.as_f64().unwrap_or(f64::NAN)), Element::Integer)
            }
            Value::String(text) => Element::Text(text.into()),
            other => Element::Text(other.to_string().into()),
        }
    }

    fn push_to(&self, column: &mut ColumnBuilder) -> Result<()> {
        match self {
            Self::Number(number) if number.is_nan() => column.push(Cell::Missing),
            Self::Number(number) if number.is_infinite() => bail!(InvalidRow, "a number is infinite"),
            Self::Number(number) => column.push(Cell::Number(*number, "")),
            Self::Integer(integer) => column.push(Cell::Number(
                *integer as f64,
                &if integer.abs() >= FIRST_INEXACT_INTEGER { integer.to_string() } else { String::new() },
            )),
            Self::Text(text) => column.push(Cell::Text(text)),
        }
    }

    fn to_f32(&self) -> Result<f32> {
        match self {
            Self::Number(number) => Ok(*number as f32),
            Self::Integer(integer) => Ok(*integer as f32),
            Self::Text(text) => crate::table::parse_boolean(text)
                .map(|truth| f32::from(u8::from(truth)))
                .ok_or_else(|| Code::InvalidRow.because("a vector holds text")),
        }
    }
}

/// A tensor's values as rows of one width.
pub struct Matrix<'a> {
    pub rows: usize,
    pub width: usize,
    elements: Vec<Element<'a>>,
}

impl<'a> Matrix<'a> {
    /// Binary data is taken from the front of `binary`.
    pub fn read(tensor: &'a Tensor, binary: &mut &'a [u8]) -> Result<Self> {
        let mut elements = Vec::new();
        match (parameter(&tensor.parameters, "binary_data_size").and_then(Value::as_u64), &tensor.data) {
            (Some(size), _) => {
                elements = decode(tensor.info.datatype, binary.split_off(..size as usize).ok_or_else(cut_short)?)?
            }
            (None, Some(data)) => flatten(data, &mut elements),
            (None, None) => bail!(InvalidRow, "it has neither `data` nor `binary_data_size`"),
        }
        if parameter(&tensor.parameters, "content_type").is_some_and(|kind| kind == "pd_json") {
            elements.iter_mut().try_for_each(unwrap_json)?;
        }
        let shape = &tensor.info.shape;
        let size = |lengths: &[i64]| {
            lengths.iter().try_fold(1usize, |size, &length| size.checked_mul(length.try_into().ok()?))
        };
        let width =
            size(shape.get(1..).unwrap_or_default()).filter(|&width| width > 0 && size(shape) == Some(elements.len()));
        let mismatch =
            || Code::InvalidRow.because(format!("the shape {shape:?} does not fit {} values", elements.len()));
        width.ok_or_else(mismatch).map(|width| Self { rows: elements.len() / width, width, elements })
    }

    pub fn column(&self, index: usize) -> Result<Column> {
        let mut column = ColumnBuilder::default();
        self.elements.iter().skip(index).step_by(self.width).try_for_each(|element| element.push_to(&mut column))?;
        column.finish(self.rows)
    }

    /// Reads each row as a vector. A row that is all NaN is missing.
    pub fn vectors(&self) -> Result<Column> {
        let mut column = ColumnBuilder::default();
        for row in self.elements.chunks_exact(self.width) {
            let vector: Vec<f32> = row.iter().map(Element::to_f32).collect::<Result<_>>()?;
            column.push(if vector.iter().all(|value| value.is_nan()) {
                Cell::Missing
            } else {
                Cell::Vector(&vector)
            })?;
        }
        column.finish(self.rows)
    }
}

fn flatten<'a>(data: &'a Value, elements: &mut Vec<Element<'a>>) {
    match data {
        Value::Array(items) => items.iter().for_each(|item| flatten(item, elements)),
        value => memory::push(elements, Element::of_json(value)),
    }
}

/// MLServer encodes each cell of a mixed column as JSON of its own.
fn unwrap_json(element: &mut Element) -> Result<()> {
    if let Element::Text(json) = element {
        let value = if json == "NaN" { Ok(Value::Null) } else { memory::from_json(json.as_bytes()) };
        *element = match Element::of_json(
            &value.map_err(|error| Code::InvalidRow.because(format!("a `pd_json` cell is not JSON: {error}")))?,
        ) {
            Element::Number(number) => Element::Number(number),
            Element::Integer(integer) => Element::Integer(integer),
            Element::Text(text) => Element::Text(text.into_owned().into()),
        };
    }
    Ok(())
}

fn cut_short() -> crate::Error {
    Code::InvalidRow.because("the binary data is cut short")
}

fn decode(datatype: Datatype, mut bytes: &[u8]) -> Result<Vec<Element<'_>>> {
    fn each<'a, const SIZE: usize>(
        bytes: &[u8],
        element: impl Fn([u8; SIZE]) -> Element<'a>,
    ) -> Result<Vec<Element<'a>>> {
        let (values, rest) = bytes.as_chunks();
        ensure!(rest.is_empty(), InvalidRow, "the binary data is not a whole number of values");
        Ok(memory::collect(values.iter().copied().map(element)))
    }
    macro_rules! integers {
        ($type:ty) => {
            each(bytes, |value| Element::Integer(<$type>::from_le_bytes(value).into()))
        };
    }
    match datatype {
        Datatype::Bool => each(bytes, |[value]| Element::Text(if value == 0 { "false" } else { "true" }.into())),
        Datatype::Uint8 => integers!(u8),
        Datatype::Uint16 => integers!(u16),
        Datatype::Uint32 => integers!(u32),
        Datatype::Uint64 => integers!(u64),
        Datatype::Int8 => integers!(i8),
        Datatype::Int16 => integers!(i16),
        Datatype::Int32 => integers!(i32),
        Datatype::Int64 => integers!(i64),
        Datatype::Fp16 => each(bytes, |value| Element::Number(npyz::half::f16::from_le_bytes(value).into())),
        Datatype::Fp32 => each(bytes, |value| Element::Number(f32::from_le_bytes(value).into())),
        Datatype::Fp64 => each(bytes, |value| Element::Number(f64::from_le_bytes(value))),
        Datatype::Bytes => {
            let mut texts = Vec::new();
            while !bytes.is_empty() {
                let (length, rest) = bytes.split_first_chunk().ok_or_else(cut_short)?;
                let text;
                (text, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize).ok_or_else(cut_short)?;
                memory::push(
                    &mut texts,
                    Element::Text(
                        str::from_utf8(text).map_err(|_| Code::InvalidRow.because("a value is not UTF-8"))?.into(),
                    ),
                );
            }
            Ok(texts)
        }
    }
}
