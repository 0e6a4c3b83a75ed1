//! The command's allocator, set up so that the system stops counting memory once it has been released.

use std::sync::{Mutex, PoisonError};

use libmimalloc_sys::{mi_arenas_purge, mi_option_remap_threshold, mi_option_set};
use linclass::memory::Metered;

#[global_allocator]
static ALLOCATOR: Metered<mimalloc::MiMalloc> = Metered(mimalloc::MiMalloc);

/// This must be called before any thread starts.
pub fn configure() {
    // Each block that mimalloc maps outside its arenas leaves a page of its own tables behind for good, so none may go there.
    // SAFETY: it takes plain integers, and no other thread has started that could read the option.
    unsafe { mi_option_set(mi_option_remap_threshold, 0) };
    #[cfg(target_os = "linux")]
    ulimit::add_arena();
}

/// Gives freed memory back to the system now, and not after the usual few seconds.
pub fn release() {
    // A call would return at once while another was under way.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: it touches only memory that is free, and any thread may call it.
    unsafe { mi_arenas_purge() }
}

/// `ulimit -d` counts all memory that is writable, and mimalloc leaves what it releases so. Under that limit it gets an arena
/// whose free parts are protected again.
#[cfg(target_os = "linux")]
mod ulimit {
    use std::ffi::c_void;
    use std::ptr::null_mut;

    use libmimalloc_sys::{mi_manage_memory, mi_option_arena_reserve, mi_option_page_commit_on_demand, mi_option_set};
    use linclass::memory;
    use rustix::mm::{Advice, MapFlags, MprotectFlags, ProtFlags, madvise, mmap_anonymous, mprotect};

    /// Addresses cost nothing, so the arena has many times the memory, and more for its alignment.
    const ARENA_FACTOR: u64 = 8;
    const SPARE_BYTES: u64 = 1 << 30;

    /// Rust's runtime allocates before `main`, which would make mimalloc set up an arena of its own.
    #[used]
    // SAFETY: the loader calls each function in this section once, before any thread has started.
    #[unsafe(link_section = ".init_array")]
    static BEFORE_MAIN: extern "C" fn() = forbid_other_arenas;

    extern "C" fn forbid_other_arenas() {
        if memory::ulimit().is_some() {
            // SAFETY: these take plain integers, and no other thread has started that could read the options.
            unsafe {
                mi_option_set(mi_option_arena_reserve, 0);
                mi_option_set(mi_option_page_commit_on_demand, 1);
            }
        }
    }

    pub fn add_arena() {
        if memory::ulimit().is_none() {
            return;
        }
        let bytes = (ARENA_FACTOR * memory::limit() + SPARE_BYTES) as usize;
        // SAFETY: the mapping is new, and from here on belongs to mimalloc alone.
        unsafe {
            if let Ok(start) =
                mmap_anonymous(null_mut(), bytes, ProtFlags::empty(), MapFlags::PRIVATE | MapFlags::NORESERVE)
            {
                mi_manage_memory(
                    start,
                    bytes,
                    false,
                    false,
                    true,
                    -1,
                    false,
                    Some(set_committed),
                    null_mut(),
                    null_mut(),
                );
            }
        }
    }

    /// Returns whether the memory is now as was asked.
    unsafe extern "C" fn set_committed(
        commit: bool,
        start: *mut c_void,
        bytes: usize,
        _: *mut bool,
        _: *mut c_void,
    ) -> bool {
        let access = if commit { MprotectFlags::READ | MprotectFlags::WRITE } else { MprotectFlags::empty() };
        // SAFETY: mimalloc passes a part of the arena, and decommits only what is free.
        unsafe {
            (commit || madvise(start, bytes, Advice::LinuxDontNeed).is_ok()) && mprotect(start, bytes, access).is_ok()
        }
    }
}
