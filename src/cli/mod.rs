//! The command line.

mod drift;
mod local;
mod logging;
mod operations;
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
    Serve(Box<serve::Serve>),
    /// Train a model on a local file, with no server
    Train(local::Train),
    /// Score a local file with a model from `train` or from an export
    Predict(local::Predict),
    /// Compare a local file with the rows that a model was trained on
    Drift(drift::Drift),
    /// Copy everything that a service has stored into a new data folder, while it runs
    Backup(operations::CopyArgs),
    /// Copy a backup, or a data folder that is not in use, into an empty folder or into PostgreSQL and S3
    Restore(operations::CopyArgs),
    /// Print a stored model file as the JSON that POST /api/v1/models/import takes
    ExportModel(operations::ExportModel),
    /// Print the rows of a stored dataset file as JSON Lines
    ExportDataset(operations::ExportDataset),
    /// Succeed if the service on this machine is ready
    Health(operations::Health),
    /// Print the OpenAPI document
    Openapi,
}

impl Cli {
    pub fn run(self) -> Result<()> {
        match self.command.unwrap_or(Command::Serve(Box::new(self.serve))) {
            Command::Serve(serve) => serve.run(),
            Command::Train(train) => train.run(),
            Command::Predict(predict) => predict.run(),
            Command::Drift(drift) => drift.run(),
            Command::Backup(copy) => copy.back_up(),
            Command::Restore(copy) => copy.restore(),
            Command::ExportModel(export) => export.run(),
            Command::ExportDataset(export) => export.run(),
            Command::Health(health) => health.run(),
            Command::Openapi => {
                Ok(std::io::Write::write_all(&mut std::io::stdout(), linclass::http::openapi_yaml().as_bytes())?)
            }
        }
    }
}
