//! Builds an ONNX graph as nested expressions. Each value is known by its name.

use std::cell::RefCell;

use ndarray::{ArrayView, Dimension};

use super::proto::{self, Attribute, DOUBLE, INT64, Node, Tensor};
use crate::memory;

/// No input may be named like this.
pub const PREFIX: &str = "linclass/";

#[derive(Default)]
pub struct Graph(pub RefCell<proto::Graph>);

impl Graph {
    fn fresh_name(&self) -> String {
        let graph = self.0.borrow();
        format!("{PREFIX}{}", graph.node.len() + graph.initializer.len())
    }

    pub fn node(&self, name: String, operator: &str, inputs: &[&str], attribute: Vec<Attribute>) -> String {
        let domain = if operator == "LabelEncoder" { "ai.onnx.ml" } else { "" }.to_owned();
        let input = inputs.iter().map(|&input| input.to_owned()).collect();
        memory::check();
        memory::push(
            &mut self.0.borrow_mut().node,
            Node { input, output: vec![name.clone()], op_type: operator.to_owned(), attribute, domain },
        );
        name
    }

    pub fn with(&self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        self.node(self.fresh_name(), operator, inputs, attributes)
    }

    pub fn op(&self, operator: &str, inputs: &[&str]) -> String {
        self.with(operator, inputs, Vec::new())
    }

    pub fn cast(&self, value: &str, to: i32) -> String {
        self.with("Cast", &[value], vec![Attribute::int("to", to.into())])
    }

    pub fn constant(&self, tensor: Tensor) -> String {
        let name = self.fresh_name();
        memory::push(&mut self.0.borrow_mut().initializer, Tensor { name: name.clone(), ..tensor });
        name
    }

    pub fn array<D: Dimension>(&self, array: ArrayView<f64, D>) -> String {
        let dims = array.shape().iter().map(|&length| length as i64).collect();
        self.constant(Tensor {
            dims,
            data_type: DOUBLE,
            double_data: memory::collect(array.iter().copied()),
            ..Tensor::default()
        })
    }

    pub fn number(&self, value: f64) -> String {
        self.array(ndarray::aview0(&value))
    }

    pub fn numbers(&self, values: &[f64]) -> String {
        self.array(ndarray::aview1(values))
    }

    pub fn int(&self, value: i64) -> String {
        self.constant(Tensor { data_type: INT64, int64_data: vec![value], ..Tensor::default() })
    }

    pub fn ints(&self, values: Vec<i64>) -> String {
        self.constant(Tensor {
            dims: vec![values.len() as i64],
            data_type: INT64,
            int64_data: values,
            ..Tensor::default()
        })
    }

    /// `value operator constant`, for whole numbers.
    pub fn by(&self, value: &str, operator: &str, constant: i64) -> String {
        self.op(operator, &[value, &self.int(constant)])
    }

    pub fn is_nan(&self, value: &str) -> String {
        self.op("Not", &[&self.op("Equal", &[value, value])])
    }

    /// From one column to a flat list.
    pub fn flat(&self, value: &str) -> String {
        self.op("Squeeze", &[value, &self.ints(vec![1])])
    }

    pub fn lookup(&self, value: &str, keys: Attribute, values: Vec<i64>, default: i64) -> String {
        self.with(
            "LabelEncoder",
            &[value],
            vec![keys, Attribute::ints("values_int64s", values), Attribute::int("default_int64", default)],
        )
    }
}
