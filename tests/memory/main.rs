//! Runs the service in this process, under an allocator that watches it. Across the routes, the formats and the kinds of
//! job, what is allocated must never get ahead of what was reserved by more than a small constant.
//!
//! The inputs are large enough that one unreserved vector of their rows or weights would show. A failure names where the
//! allocation was made. `MEMORY_CASE=text` runs only the cases with that in their name.

mod cases;
mod client;
#[allow(dead_code)]
#[path = "../api/tables.rs"]
mod tables;
mod watch;
#[allow(dead_code)]
#[path = "../api/writers.rs"]
mod writers;

use self::client::Client;

/// The counts are those of the whole process, so the cases run one after another.
#[test]
fn the_peak_stays_within_the_reservations() {
    // Each thread may be a little ahead of its reservations.
    rayon::ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
    let wanted = std::env::var("MEMORY_CASE").unwrap_or_default();
    let client = Client::start();
    for (name, case) in cases::ALL.iter().filter(|(name, _)| name.contains(&wanted)) {
        println!("{name}");
        case(&client);
    }
    let overruns = watch::overruns();
    assert!(overruns.is_empty(), "{}", overruns.join("\n\n"));
}

/// The watcher and the meter count apart from each other.
fn assert_metered() {
    let (metered, watched) = (linclass::memory::allocated() as usize, watch::live_bytes());
    assert!(metered.abs_diff(watched) < watch::ALLOWED_BYTES, "{metered} bytes were metered, and {watched} are live");
}
