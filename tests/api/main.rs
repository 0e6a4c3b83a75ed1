//! The real binary, driven over HTTP on a free port.

mod access;
mod backend;
mod command_line;
mod crashes;
mod datasets;
mod decisions;
mod evaluations;
mod features;
mod files;
mod formats;
mod idempotency;
mod jobs;
mod negotiation;
mod observing;
mod overload;
mod predictions;
mod quickstart;
mod registry;
mod server;
mod storage;
mod tables;
mod training;
mod validation;
mod viewpoints;
