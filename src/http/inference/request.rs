//! An inference request, and its tensors as a model's columns.

use bytes::Bytes;
use hashbrown::HashMap;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::tensor::{Matrix, Tensor};
use crate::error::{Code, Result, bail, ensure, listed, quoted};
use crate::features::Input;
use crate::memory;
use crate::model::Model;
use crate::table::{Batch, Column, Kind, ParseOptions};

#[derive(Deserialize, ToSchema)]
#[schema(as = Inference)]
pub struct InferenceRequest {
    pub id: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub parameters: Option<Map<String, Value>>,
    inputs: Vec<Tensor>,
    /// By default all.
    pub outputs: Option<Vec<RequestedOutput>>,
    /// The data of the binary tensors, one after another.
    #[serde(skip)]
    binary: Bytes,
}

#[derive(Deserialize, ToSchema)]
#[schema(as = WantedOutput)]
pub struct RequestedOutput {
    pub name: String,
    #[schema(value_type = Option<Object>)]
    pub parameters: Option<Map<String, Value>>,
}

impl InferenceRequest {
    pub fn parse(json: &[u8], binary: Bytes) -> Result<Self> {
        let request = memory::from_json(json)
            .map_err(|error| Code::MalformedRequest.because(format!("the request is not valid: {error}")))?;
        Ok(Self { binary, ..request })
    }

    /// The `logged` columns are taken too, though the model does not need them.
    pub fn columns(&self, model: &Model, logged: &[String]) -> Result<NamedColumns> {
        let inputs = &model.features.inputs[..];
        let logged: Vec<Input> =
            logged.iter().map(|name| Input::new(name, Kind::Text, ParseOptions::default())).collect();
        let by_name: HashMap<&str, &Input> =
            logged.iter().chain(inputs).map(|input| (input.name.as_str(), input)).collect();
        let is_logged = |tensor: &&Tensor| logged.iter().any(|input| input.name == tensor.info.name);
        let is_lone = self.inputs.len() == 1 + self.inputs.iter().filter(is_logged).count();
        let mut columns = NamedColumns::default();
        let mut binary = &self.binary[..];
        for tensor in &self.inputs {
            let in_tensor = |error: crate::Error| error.at(format_args!("input {}", quoted(&tensor.info.name)));
            let matrix = Matrix::read(tensor, &mut binary).map_err(in_tensor)?;
            // A lone tensor with a name of its own is the whole matrix. Others that name no input are ignored.
            let fed = match by_name.get(tensor.info.name.as_str()) {
                Some(&input) => std::slice::from_ref(input),
                None if is_lone => inputs,
                None => continue,
            };
            columns.add(matrix, tensor.info.shape.len() == 1, fed).map_err(in_tensor)?;
        }
        Ok(columns)
    }
}

#[derive(Default)]
pub struct NamedColumns {
    pub names: Vec<String>,
    pub batch: Batch,
}

impl NamedColumns {
    /// Adds a column for each of the `inputs` that the matrix stands for.
    fn add(&mut self, mut matrix: Matrix, is_flat: bool, inputs: &[Input]) -> Result<()> {
        let row_width: usize = inputs.iter().map(|input| if input.kind.is_scalar() { 1 } else { input.width }).sum();
        if is_flat && matrix.rows == row_width {
            // A flat tensor of just that length is one row.
            matrix.rows = 1;
            matrix.width = row_width;
        }
        let columns = split_into_columns(&matrix, inputs)?;
        ensure!(
            self.names.is_empty() || self.batch.rows == matrix.rows,
            InvalidRow,
            "it has {} rows, and the tensor before it {}",
            matrix.rows,
            self.batch.rows
        );
        self.names.extend(inputs.iter().map(|input| input.name.clone()));
        self.batch.columns.extend(columns);
        self.batch.rows = matrix.rows;
        Ok(())
    }
}

fn split_into_columns(matrix: &Matrix, inputs: &[Input]) -> Result<Vec<Column>> {
    match inputs {
        [input] if !input.kind.is_scalar() && (matrix.width > 1 || input.width == 1) => Ok(vec![matrix.vectors()?]),
        _ if matrix.width == inputs.len() => (0..matrix.width).map(|index| matrix.column(index)).collect(),
        _ => bail!(
            InvalidRow,
            "its rows have {} values, but it stands for {}",
            matrix.width,
            listed(inputs.iter().map(|input| &input.name))
        ),
    }
}
