//! The service's log, on standard error.

use std::io::IsTerminal;

use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;

/// If nothing reads the log, lines past this many are dropped rather than requests held up.
const MAX_BUFFERED_LINES: usize = 10_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    /// A message and key=value fields
    Text,
    /// An object a line
    Json,
}

impl LogFormat {
    /// Dropping the guard writes what is left.
    pub fn start(self) -> WorkerGuard {
        let (writer, guard) =
            NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES).finish(std::io::stderr());
        // A bare level is for linclass alone, since its libraries may log what is in a URL.
        let wanted = std::env::var("LINCLASS_LOG").unwrap_or_else(|_| "info".to_owned());
        let filter = EnvFilter::new(if wanted.contains('=') { wanted } else { format!("linclass={wanted}") });
        let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(writer);
        match self {
            Self::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
            Self::Json => log.json().flatten_event(true).init(),
        }
        // A panic's message may quote the data.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!(at = panic.location().map(tracing::field::display), "panicked");
        }));
        guard
    }
}
