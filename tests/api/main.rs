//! The real binary, driven over HTTP on a free port.

mod access;
mod command_line;
mod datasets;
mod decisions;
mod features;
mod files;
mod formats;
mod jobs;
mod predictions;
mod quickstart;
mod registry;
mod server;
mod storage;
mod tables;
mod training;
mod validation;
mod viewpoints;
