//! The `linclass` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;
use libmimalloc_sys::{mi_option_arena_reserve, mi_option_page_commit_on_demand, mi_option_set, mi_reserve_os_memory};
use linclass::memory::{self, Account, Metered};

/// The allocator's one arena is the memory divided by this, and no larger than it can manage.
const ARENA_DIVISOR: u64 = 8;
const MAX_ARENA_BYTES: u64 = 8 << 30;

#[global_allocator]
static ALLOCATOR: Metered<mimalloc::MiMalloc> = Metered(mimalloc::MiMalloc);

/// Rust's runtime allocates before `main`, which would make the allocator set up an arena of its own choosing.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the loader calls each function in this section once, before any thread has started.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = forbid_new_arenas;

extern "C" fn forbid_new_arenas() {
    // SAFETY: it takes plain integers, and no other thread has started that could read the option.
    unsafe { mi_option_set(mi_option_arena_reserve, 0) }
}

/// Memory in an arena is quick to reuse, but the system goes on counting it after it is freed. So there is only one, and
/// what does not fit in it comes from the system and goes straight back. `ulimit -d` even counts what is merely writable.
fn configure_allocator() {
    forbid_new_arenas();
    let commits_ahead = memory::ulimit().is_none();
    // SAFETY: these take plain integers, and no other thread has started that could read the option.
    unsafe {
        mi_option_set(mi_option_page_commit_on_demand, (!commits_ahead).into());
        mi_reserve_os_memory(memory::share(ARENA_DIVISOR).min(MAX_ARENA_BYTES) as usize, commits_ahead, commits_ahead);
    }
}

fn main() -> ExitCode {
    configure_allocator();
    memory::enforce();
    match Account::default().run(|| cli::Cli::parse().run()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("linclass: {error}");
            ExitCode::FAILURE
        }
    }
}
