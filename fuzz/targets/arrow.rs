//! Arrow IPC, as a stream and as a file.
#![no_main]

use std::panic::{catch_unwind, set_hook, take_hook};
use std::path::Path;
use std::sync::Mutex;

use linclass::formats::Format;

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

/// The fuzzer stops at any panic, but linclass catches those of the arrow library and refuses the file.
fn let_libraries_panic() {
    let abort = take_hook();
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    set_hook(Box::new(move |panic| {
        let file = Path::new(panic.location().unwrap().file());
        if file.starts_with(repository) || file.starts_with("src") || file.starts_with("targets") {
            abort(panic);
        }
        *LAST_PANIC.lock().unwrap() = panic.to_string();
    }));
}

libfuzzer_sys::fuzz_target!(init: let_libraries_panic(), |input: &[u8]| {
    let outcome = catch_unwind(|| linclass_fuzz::read(input, Format::Arrow));
    assert!(outcome.is_ok(), "nothing caught a library that {}", LAST_PANIC.lock().unwrap());
});
