//! `linclass backup`, `restore`, `export-model`, `export-dataset` and `health`: commands for whoever runs the service.

use std::io::{BufWriter, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use linclass::export::portable;
use linclass::model::{self, cell_value};
use linclass::store::{self, CopySummary, StoreOptions};
use linclass::{Code, Error, Result, table};

use super::serve::Address;

/// This is longer than the service itself waits for its database and files.
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct CopyArgs {
    /// The backup's folder
    folder: PathBuf,
    #[command(flatten)]
    store: StoreOptions,
}

impl CopyArgs {
    pub fn back_up(self) -> Result<()> {
        report(store::back_up(&self.store, &self.folder))
    }

    pub fn restore(self) -> Result<()> {
        report(store::restore(&self.folder, &self.store))
    }
}

fn report(copy: impl Future<Output = Result<CopySummary>>) -> Result<()> {
    let CopySummary { datasets, jobs, versions, bytes } = tokio::runtime::Runtime::new()?.block_on(copy)?;
    Ok(writeln!(
        std::io::stdout(),
        "Copied datasets: {datasets}, jobs: {jobs}, model versions: {versions} ({bytes} bytes of files)."
    )?)
}

#[derive(clap::Args)]
pub struct ExportModel {
    /// A `.model` file from a data folder or a bucket
    file: PathBuf,
}

impl ExportModel {
    pub fn run(self) -> Result<()> {
        let read = || model::file::read(&std::fs::read(&self.file)?);
        let model = read().map_err(|error| error.at(self.file.display()))?;
        let mut out = BufWriter::new(std::io::stdout().lock());
        portable::write(&model, model.card.spec.model.as_deref().unwrap_or("model"), &mut out)?;
        Ok(out.flush()?)
    }
}

#[derive(clap::Args)]
pub struct ExportDataset {
    /// An `.arrows` file from a data folder or a bucket
    file: PathBuf,
}

impl ExportDataset {
    pub fn run(self) -> Result<()> {
        let read = || table::file::read_cells(std::fs::read(&self.file)?.into());
        let (names, batches) = read().map_err(|error| error.at(self.file.display()))?;
        let mut out = BufWriter::new(std::io::stdout().lock());
        for batch in &batches {
            for row in 0..batch.rows {
                let cells = batch.columns.iter().map(|column| cell_value(column.cell(row)));
                writeln!(out, "{}", serde_json::Value::from_iter(names.iter().cloned().zip(cells)))?;
            }
        }
        Ok(out.flush()?)
    }
}

/// This is for a container's health check, since the image has no curl.
#[derive(clap::Args)]
pub struct Health {
    #[command(flatten)]
    address: Address,
}

impl Health {
    pub fn run(self) -> Result<()> {
        let mut address = self.address.listen;
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let ask = || {
            let mut connection = TcpStream::connect(address)?;
            let mut reply = String::new();
            connection.set_read_timeout(Some(HEALTH_TIMEOUT))?;
            connection.write_all(b"GET /health/ready HTTP/1.0\r\n\r\n")?;
            connection.read_to_string(&mut reply).map(|_| reply)
        };
        let reply = ask().map_err(|error| Error::from(error).at(address))?;
        match reply.starts_with("HTTP/1.0 200") {
            true => Ok(()),
            false => Err(Code::Unavailable.because(reply.lines().last().unwrap_or("no reply")).at(address)),
        }
    }
}
