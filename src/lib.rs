//! Trains and serves linear classifiers.
//!
//! With `default-features = false` this crate is the engine alone, which is synchronous and opens no socket.
//! The default `server` feature adds the HTTP service and the `linclass` command.
//!
//! # From a file
//!
//! ```
//! use linclass::{Model, Rows, Spec, Table, train};
//!
//! let table = Table::read("examples/churn.csv")?;
//! let model = train(&table, &Spec::for_target("churned"))?;
//! let path = std::env::temp_dir().join("churn-model.json");
//! model.save(&path)?;
//!
//! let model = Model::load(&path)?;
//! let predictions = model.predict(Rows::Table(&table), &Default::default()).collect()?;
//! assert_eq!(predictions.labels.len(), table.rows());
//! # std::fs::remove_file(path)?;
//! # Ok::<(), linclass::Error>(())
//! ```
//!
//! # From a matrix
//!
//! ```
//! use linclass::{Rows, Spec, Table, train};
//! use ndarray::array;
//!
//! let sizes = array![[4.0, 25.0], [3.5, 23.0], [5.0, 28.0], [30.0, 60.0], [25.0, 55.0], [35.0, 65.0]];
//! let table = Table::from_matrix(&sizes, &["cat", "cat", "cat", "dog", "dog", "dog"])?;
//! let model = train(&table, &Spec::from_json(br#"{"target": "label", "strength": 0.01}"#)?)?;
//!
//! let predictions = model.predict(Rows::Matrix(&array![[4.5, 24.0], [28.0, 58.0]]), &Default::default()).collect()?;
//! assert_eq!(predictions.labels, ["cat", "dog"]);
//! # Ok::<(), linclass::Error>(())
//! ```
//!
//! A [`Spec`] has the fields of a job in the HTTP API, and [`Spec::from_json`] reads one. The model's
//! [`card`](model::Card) has its validation metrics and its warnings. To call a solver on features of your own, see
//! [`solve`].
//!
//! # Layout
//!
//! In the source, a module imports only from those that are declared after it.
#![deny(unsafe_code)]

#[cfg(feature = "server")]
pub mod http;

#[cfg(feature = "server")]
pub mod worker;

#[cfg(feature = "server")]
pub mod service;

#[cfg(feature = "server")]
pub mod store;

pub mod export;

pub mod train;

pub mod model;

pub mod formats;

pub mod features;

pub mod metrics;

pub mod spec;

pub mod solve;

pub mod table;

pub mod linalg;

pub mod control;
pub mod error;
pub mod limits;
pub mod memory;
#[cfg(feature = "server")]
pub mod problem;
pub mod spill;

pub use error::{Code, Error, Result, Warning};
pub use model::{Model, PredictOptions, Predictions, Rows};
pub use spec::Spec;
pub use table::Table;
pub use train::train;
