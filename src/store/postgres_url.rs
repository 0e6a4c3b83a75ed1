//! Reads the TLS settings of a PostgreSQL URL as libpq does, and restates them so that sqlx does the same.

use std::env;
use std::path::{Path, PathBuf};

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::error::{Code, Result, bail, ensure, quoted};

/// Each setting's names in a URL, with sqlx's own spellings after libpq's.
const MODE: &[&str] = &["sslmode", "ssl-mode"];
const ROOT_CERTIFICATE: &[&str] = &["sslrootcert", "ssl-root-cert", "ssl-ca"];
const CLIENT_CERTIFICATE: &[&str] = &["sslcert", "ssl-cert"];
const CLIENT_KEY: &[&str] = &["sslkey", "ssl-key"];
/// Ignoring these cannot make a connection less safe.
const HARMLESS: &[&str] = &["sslsni", "sslcompression", "sslnegotiation"];
/// These of libpq's settings ask for checks that sqlx does not make.
const UNCHECKED: &[&str] = &["channel_binding", "require_auth", "gssencmode", "requirepeer", "target_session_attrs"];
/// An empty list of certificates, which is the only way to override `PGSSLROOTCERT`.
const EMPTY_FILE: &str = if cfg!(windows) { "NUL" } else { "/dev/null" };

/// Returns the URLs to try, in order. There are two for the modes that may do with or without TLS.
pub(super) fn candidates(url: &str) -> Result<Vec<String>> {
    ensure!(
        url.starts_with("postgres://") || url.starts_with("postgresql://"),
        InvalidQuery,
        "--database-url must start with postgres://"
    );
    let invalid = |error: &dyn std::fmt::Display| Code::InvalidQuery.because(format!("--database-url: {error}"));
    let mut url = Url::parse(url).map_err(|error| invalid(&error))?;
    let options = PgConnectOptions::from_url(&url).map_err(|error| invalid(&error))?;
    let modes = if options.get_socket().is_some() || options.get_host().starts_with('/') {
        // There is no TLS on a Unix socket, whatever the mode.
        vec!["disable"]
    } else {
        check_parameters(&url)?;
        add_default_client_certificate(&mut url);
        resolve_modes(&mut url)?
    };
    let with_mode = |mode| {
        let mut url = url.clone();
        url.query_pairs_mut().append_pair("sslmode", mode);
        url.into()
    };
    Ok(modes.into_iter().map(with_mode).collect())
}

/// sqlx ignores what it does not know, so a misspelt `sslmode` would silently turn verification off.
fn check_parameters(url: &Url) -> Result<()> {
    let known = [MODE, ROOT_CERTIFICATE, CLIENT_CERTIFICATE, CLIENT_KEY, HARMLESS].concat();
    for (name, value) in url.query_pairs() {
        let is_about_tls = name.to_lowercase().starts_with("ssl") || name == "requiressl";
        ensure!(
            !is_about_tls || known.contains(&&*name) || (name == "ssl" && value == "true"),
            InvalidQuery,
            "--database-url: {} is not supported; TLS is set by sslmode, sslrootcert, sslcert and sslkey",
            quoted(&name)
        );
        if UNCHECKED.contains(&&*name) {
            tracing::warn!("--database-url: `{name}` is not supported, and has no effect");
        }
    }
    for variable in ["PGSSLCRL", "PGSSLCRLDIR"] {
        ensure!(env::var_os(variable).is_none(), InvalidQuery, "{variable} is set, but revocation is not checked");
    }
    Ok(())
}

/// The modes that make sqlx behave as libpq would. The root certificate that they need is added to the URL.
fn resolve_modes(url: &mut Url) -> Result<Vec<&'static str>> {
    let mode = requested_mode(url)?;
    let root = setting(url, ROOT_CERTIFICATE, "PGSSLROOTCERT");
    if root.as_deref() == Some("system") {
        ensure!(
            matches!(mode, None | Some(PgSslMode::VerifyFull)),
            InvalidQuery,
            "--database-url: `sslrootcert=system` needs `sslmode=verify-full`"
        );
        url.query_pairs_mut().append_pair("sslrootcert", EMPTY_FILE);
        return Ok(vec!["verify-full"]);
    }
    let has_root = match root {
        // sqlx also takes the certificate itself in `PGSSLROOTCERT`.
        Some(root) => root.trim_start().starts_with("-----BEGIN") || Path::new(&root).exists(),
        None => add_default_file(url, "sslrootcert", "root.crt"),
    };
    // Whenever there is a root certificate, libpq verifies the server against it.
    Ok(match (mode.unwrap_or(PgSslMode::Prefer), has_root) {
        (PgSslMode::Disable, _) => vec!["disable"],
        (PgSslMode::Allow, false) => vec!["disable", "require"],
        (PgSslMode::Allow, true) => vec!["disable", "verify-ca"],
        (PgSslMode::Prefer, false) => vec!["prefer", "disable"],
        (PgSslMode::Prefer, true) => vec!["verify-ca", "disable"],
        (PgSslMode::Require, false) => vec!["require"],
        (PgSslMode::Require, true) | (PgSslMode::VerifyCa, _) => vec!["verify-ca"],
        (PgSslMode::VerifyFull, _) => vec!["verify-full"],
    })
}

fn requested_mode(url: &Url) -> Result<Option<PgSslMode>> {
    // `ssl=true` is JDBC's spelling and `PGREQUIRESSL` an old one. libpq takes both for `require`.
    let jdbc = parameter(url, &["ssl"]).map(|_| "require".to_owned());
    let old = env::var("PGREQUIRESSL").is_ok_and(|value| value.starts_with('1')).then(|| "require".to_owned());
    let Some(mode) = parameter(url, MODE).or(jdbc).or(variable("PGSSLMODE")).or(old) else { return Ok(None) };
    let Ok(mode) = mode.parse() else { bail!(InvalidQuery, "PGSSLMODE cannot be {}", quoted(&mode)) };
    Ok(Some(mode))
}

fn add_default_client_certificate(url: &mut Url) {
    let has_certificate =
        setting(url, CLIENT_CERTIFICATE, "PGSSLCERT").is_some() || add_default_file(url, "sslcert", "postgresql.crt");
    if has_certificate && setting(url, CLIENT_KEY, "PGSSLKEY").is_none() {
        add_default_file(url, "sslkey", "postgresql.key");
    }
}

/// Names a file of `~/.postgresql` in the URL if it exists, and returns whether it does.
fn add_default_file(url: &mut Url, parameter: &str, name: &str) -> bool {
    let path: Option<PathBuf> = env::home_dir().map(|home| home.join(".postgresql").join(name));
    let Some(path) = path.filter(|path| path.exists()) else { return false };
    url.query_pairs_mut().append_pair(parameter, &path.to_string_lossy());
    true
}

/// The URL takes precedence over the environment.
fn setting(url: &Url, names: &[&str], variable_name: &str) -> Option<String> {
    parameter(url, names).or_else(|| variable(variable_name))
}

fn parameter(url: &Url, names: &[&str]) -> Option<String> {
    url.query_pairs().filter(|(name, _)| names.contains(&&**name)).last().map(|(_, value)| value.into_owned())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
