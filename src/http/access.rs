//! Who may call. With keys, every route but health, the docs and the console's own files needs one.
//! Without, no web page from elsewhere may call.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use axum::extract::Request;
use axum::http::{HeaderMap, Method, header};
use subtle::ConstantTimeEq;

use super::errors::is_inference_path;
use crate::error::{Code, Result, bail, ensure};

/// Each scope includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Scope {
    Predict,
    Read,
    Write,
}

const SCOPES: [(Scope, &str); 3] = [(Scope::Predict, "predict"), (Scope::Read, "read"), (Scope::Write, "write")];

impl Scope {
    pub fn require(self, required: Self) -> Result<()> {
        ensure!(self >= required, Forbidden, "this needs a key with the scope `{}`", SCOPES[required as usize].1);
        Ok(())
    }

    /// Returns `None` for a route that is open to all.
    pub fn required(method: &Method, path: &str) -> Option<Self> {
        let is_open = path == "/"
            || ["/health/", "/v2/health/", "/docs", "/openapi.yaml", "/console/"]
                .iter()
                .any(|start| path.starts_with(start));
        let is_post_to =
            |ending: &str| method == Method::POST && path.starts_with("/api/v1/models/") && path.ends_with(ending);
        if is_open {
            None
        } else if is_inference_path(path) || is_post_to("/predict") {
            Some(Self::Predict)
        } else if method.is_safe() || ["/evaluate", "/compare", "/drift"].into_iter().any(is_post_to) {
            Some(Self::Read)
        } else {
            Some(Self::Write)
        }
    }
}

/// A key is written as `SECRET`, which may do anything, or as `SCOPE:SECRET`.
#[derive(Clone)]
struct ApiKey {
    scope: Scope,
    secret: String,
}

impl FromStr for ApiKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let scoped =
            SCOPES.iter().find_map(|&(scope, name)| Some((scope, text.strip_prefix(name)?.strip_prefix(':')?)));
        let (scope, secret) = scoped.unwrap_or((Scope::Write, text));
        if secret.is_empty() { Err("a key must not be empty") } else { Ok(Self { scope, secret: secret.to_owned() }) }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Access")]
pub struct Access {
    /// Keys that callers must send, separated by commas: SECRET, or predict:SECRET, read:SECRET or write:SECRET
    #[arg(
        long = "api-key",
        env = "LINCLASS_API_KEY",
        value_name = "KEY",
        value_delimiter = ',',
        hide_env_values = true
    )]
    keys: Vec<ApiKey>,
    /// A file of more keys, one a line
    #[arg(long, env = "LINCLASS_API_KEY_FILE")]
    api_key_file: Option<PathBuf>,
    /// With no key, answer anyone who can reach the address
    #[arg(long, env = "LINCLASS_ALLOW_ANONYMOUS", value_parser = clap::builder::BoolishValueParser::new())]
    allow_anonymous: bool,
    /// With no key, the host names besides localhost that browsers may use, separated by commas
    #[arg(long, env = "LINCLASS_ALLOWED_HOSTS", value_delimiter = ',')]
    allowed_hosts: Vec<String>,
}

impl Access {
    /// Reads the file of keys, and refuses to leave an address beyond loopback open by oversight.
    pub fn for_address(mut self, address: SocketAddr) -> Result<Self> {
        if let Some(path) = &self.api_key_file {
            self.keys.extend(read_keys(path).map_err(|error| error.at(path.display()))?);
        }
        ensure!(
            address.ip().is_loopback() || !self.keys.is_empty() || self.allow_anonymous,
            Forbidden,
            "{address} is open to other machines; set --api-key, or --allow-anonymous"
        );
        Ok(self)
    }

    pub(super) fn check(&self, request: &mut Request, required: Scope) -> Result<()> {
        if self.keys.is_empty() {
            return self.check_origin(request.headers());
        }
        let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        let bearer = text(header::AUTHORIZATION.as_str())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let offered = bearer.map(|(_, secret)| secret.trim()).or(text("x-api-key")).unwrap_or_default();
        let matching = self.keys.iter().filter(|key| key.secret.as_bytes().ct_eq(offered.as_bytes()).into());
        let Some(scope) = matching.fold(None, |_, key| Some(key.scope)) else {
            bail!(Unauthorized, "send a valid API key as `Authorization: Bearer KEY`")
        };
        request.extensions_mut().insert(scope);
        scope.require(required)
    }

    fn check_origin(&self, headers: &HeaderMap) -> Result<()> {
        let host = headers.get(header::HOST).map(|host| host.as_bytes());
        ensure!(
            host.is_none_or(|host| self.is_known_host(host)) || (self.allow_anonymous && !is_from_plain_page(headers)),
            Forbidden,
            "without an API key, linclass answers only as `localhost` or an IP address; see --api-key, --allowed-hosts and --allow-anonymous"
        );
        let is_own = |origin: &[u8]| {
            origin
                .strip_prefix(b"http://")
                .or(origin.strip_prefix(b"https://"))
                .is_some_and(|origin| Some(origin) == host)
        };
        ensure!(
            headers.get(header::ORIGIN).is_none_or(|origin| is_own(origin.as_bytes())),
            Forbidden,
            "without an API key, pages from other origins may not use linclass"
        );
        Ok(())
    }

    /// A page that has pointed its own name at this machine still sends that name as the `Host`.
    fn is_known_host(&self, host: &[u8]) -> bool {
        let host = str::from_utf8(host).unwrap_or_default();
        let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let mut known_names = self.allowed_hosts.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || known_names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

fn read_keys(path: &Path) -> Result<Vec<ApiKey>> {
    let text = std::fs::read_to_string(path)?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let keys = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::parse);
    let keys = keys.collect::<Result<Vec<ApiKey>, _>>().map_err(|why| Code::InvalidFile.because(why))?;
    ensure!(!keys.is_empty(), InvalidFile, "there is no key in it");
    Ok(keys)
}

/// Whether a browser sent it over plain HTTP, the only way that a page can borrow a name for this machine.
/// Browsers always send a language, and `Sec-Fetch-Mode` only over TLS. Node's fetch, for one, sends both.
fn is_from_plain_page(headers: &HeaderMap) -> bool {
    headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"http://"))
        || (headers.contains_key(header::ACCEPT_LANGUAGE) && !headers.contains_key("sec-fetch-mode"))
}
