//! The `linclass` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `ulimit -d` counts memory that is merely writable, and the allocator would make up to twice what it needs so.
fn commit_memory_on_demand() {
    // SAFETY: the option is a plain integer, and no other thread has started that could read it.
    unsafe { libmimalloc_sys::mi_option_set(libmimalloc_sys::mi_option_arena_eager_commit, 0) }
}

fn main() -> ExitCode {
    if linclass::memory::ulimit().is_some() {
        commit_memory_on_demand();
    }
    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("linclass: {error}");
            ExitCode::FAILURE
        }
    }
}
