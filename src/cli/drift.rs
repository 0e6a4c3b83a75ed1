//! `linclass drift`

use std::io::{self, Write};
use std::path::PathBuf;

use linclass::model::Rows;
use linclass::model::drift;
use linclass::{Code, Result};

use super::local::{Data, printable, warn};

#[derive(clap::Args)]
pub struct Drift {
    /// The model's JSON file
    model: PathBuf,
    /// The rows, in any supported format, or - for standard input
    file: PathBuf,
    /// Print the whole report, as the API gives it
    #[arg(long)]
    json: bool,
    /// Fail if the rows have drifted
    #[arg(long)]
    check: bool,
    /// Take a column that the file lacks as missing
    #[arg(long)]
    absent_is_missing: bool,
    #[command(flatten)]
    data: Data,
}

impl Drift {
    pub fn run(self) -> Result<()> {
        let (model, options) = (self.data.model(&self.model)?, self.data.options()?);
        let names = model.input_names();
        let reader = self.data.open(&self.file, &options, &names)?;
        let (report, warnings) = model.drift(Rows::File(&reader), self.absent_is_missing)?;
        warn(&warnings);
        let mut out = io::stdout().lock();
        if self.json {
            serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from)?;
            writeln!(out)?;
        } else {
            write_table(&report, &mut out)?;
        }
        let fails = self.check && report.drifted == Some(true);
        if fails { Err(Code::InvalidRow.because("the rows have drifted")) } else { Ok(()) }
    }
}

fn write_table(report: &drift::Drift, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{} rows {} drifted.", report.rows, if report.drifted == Some(true) { "have" } else { "have not" })?;
    if let Some(expected) = &report.expected {
        writeln!(out, "Expected accuracy: {:.3}", expected.accuracy)?;
    }
    writeln!(out, "{:>8}{:>8}{:9}  column", "effect", "psi", "")?;
    report.columns.iter().try_for_each(|column| {
        let mark = if column.shift.drifted { "drifted" } else { "" };
        writeln!(out, "{:+8.3}{:8.3}{mark:>9}  {}", column.effect, column.shift.psi, printable(&column.name))
    })
}
