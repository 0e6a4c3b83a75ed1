//! The command line.

mod local;
mod serve;

use clap::{Parser, Subcommand};
use linclass::Result;

/// Trains and serves linear classifiers. With no command, it serves.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: serve::Serve,
}

#[derive(Subcommand)]
enum Command {
    /// Run the HTTP service
    Serve(serve::Serve),
    /// Train a model on a local file, with no server
    Train(local::Train),
    /// Score a local file with a model from `train` or from an export
    Predict(local::Predict),
    /// Print the OpenAPI document
    Openapi,
}

impl Cli {
    pub fn run(self) -> Result<()> {
        match self.command.unwrap_or(Command::Serve(self.serve)) {
            Command::Serve(serve) => serve.run(),
            Command::Train(train) => train.run(),
            Command::Predict(predict) => predict.run(),
            Command::Openapi => {
                Ok(std::io::Write::write_all(&mut std::io::stdout(), linclass::http::openapi_yaml().as_bytes())?)
            }
        }
    }
}
