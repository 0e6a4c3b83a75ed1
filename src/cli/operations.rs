//! `linclass backup`, `restore` and `health`: commands for whoever runs the service.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use linclass::store::{self, Copied, Location};
use linclass::{Code, Error, Result};

use super::serve::Address;

#[derive(clap::Args)]
pub struct Copy {
    /// The backup's folder
    folder: PathBuf,
    #[command(flatten)]
    service: Location,
}

impl Copy {
    pub fn back_up(self) -> Result<()> {
        report(store::back_up(&self.service, &self.folder))
    }

    pub fn restore(self) -> Result<()> {
        report(store::restore(&self.folder, &self.service))
    }
}

fn report(copy: impl Future<Output = Result<Copied>>) -> Result<()> {
    let Copied { datasets, jobs, versions, bytes } = tokio::runtime::Runtime::new()?.block_on(copy)?;
    Ok(writeln!(
        std::io::stdout(),
        "Copied datasets: {datasets}, jobs: {jobs}, model versions: {versions} ({bytes} bytes of files)."
    )?)
}

/// For a container's health check, since the image has no curl.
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
            let (mut connection, mut reply) = (TcpStream::connect(address)?, String::new());
            connection.set_read_timeout(Some(Duration::from_secs(10)))?;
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
