//! The `linclass` command.

mod allocator;
mod cli;

use std::process::ExitCode;

use clap::Parser;
use linclass::memory::{self, Account};

fn main() -> ExitCode {
    allocator::configure();
    memory::enforce(allocator::release);
    match Account::default().run(|| cli::Cli::parse().run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("linclass: {error}");
            ExitCode::FAILURE
        }
    }
}
