//! Trains and serves linear classifiers.
//!
//! Modules import only from those listed after them. From [`export`] on they are synchronous and free of
//! tokio, axum and sqlx, and work as a library: see [`train`] for tables and [`solve`] for matrices.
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

pub use error::{Code, Error, Result, Warning};
