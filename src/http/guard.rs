//! Who may call. With keys, every route but health and the docs needs one. Without, no web page from elsewhere may call.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::str::FromStr;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::extract::Request;
use axum::http::{HeaderMap, Method, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::Either;
use subtle::ConstantTimeEq;
use tower::layer::{LayerFn, layer_fn};

use crate::error::{Result, bail, ensure};

/// Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Scope {
    Predict,
    Read,
    Write,
}

const SCOPES: [(Scope, &str); 3] = [(Scope::Predict, "predict"), (Scope::Read, "read"), (Scope::Write, "write")];

impl Scope {
    pub fn permit(self, needed: Self) -> Result<()> {
        ensure!(self >= needed, Forbidden, "this needs a key with the scope `{}`", SCOPES[needed as usize].1);
        Ok(())
    }

    /// Nothing for an open route.
    fn needed(method: &Method, path: &str) -> Option<Self> {
        let is_open = ["/health/", "/v2/health/", "/docs", "/openapi.yaml"].iter().any(|start| path.starts_with(start));
        let is_post_to =
            |ending: &str| method == Method::POST && path.starts_with("/api/v1/models/") && path.ends_with(ending);
        (!is_open).then(|| match () {
            () if path == "/v2" || path.starts_with("/v2/") || is_post_to("/predict") => Self::Predict,
            () if method.is_safe() || is_post_to("/evaluate") || is_post_to("/compare") => Self::Read,
            () => Self::Write,
        })
    }
}

/// `SECRET`, which may do anything, or `SCOPE:SECRET`.
#[derive(Clone)]
pub struct ApiKey {
    scope: Scope,
    secret: String,
}

impl FromStr for ApiKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let scoped =
            SCOPES.iter().find_map(|&(scope, name)| Some((scope, text.strip_prefix(name)?.strip_prefix(':')?)));
        let (scope, secret) = scoped.unwrap_or((Scope::Write, text));
        if secret.is_empty() { Err("a key must not be empty") } else { Ok(Self { scope, secret: secret.to_owned() }) }
    }
}

#[derive(Default)]
pub struct Access {
    pub keys: Vec<ApiKey>,
    /// Without keys, whether the service may be reached under any host name.
    pub allow_anonymous: bool,
}

impl Access {
    fn check(&self, request: &mut Request) -> Result<()> {
        let Some(needed) = Scope::needed(request.method(), request.uri().path()) else { return Ok(()) };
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
        scope.permit(needed)
    }

    fn check_origin(&self, headers: &HeaderMap) -> Result<()> {
        let host = headers.get(header::HOST).map(|host| host.as_bytes());
        // A page that has pointed its own name at this machine still sends that name.
        let is_local = |host: &[u8]| {
            let host = str::from_utf8(host).unwrap_or_default();
            let name =
                host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
            name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok()
        };
        ensure!(
            self.allow_anonymous || host.is_none_or(is_local),
            Forbidden,
            "without an API key, linclass answers only as `localhost` or an IP address; see --api-key and --allow-anonymous"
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
}

#[derive(Clone)]
pub struct Guard<S> {
    inner: S,
    access: Arc<Access>,
}

pub fn layer<S>(access: Access) -> LayerFn<impl Fn(S) -> Guard<S> + Clone> {
    let access = Arc::new(access);
    layer_fn(move |inner| Guard { inner, access: access.clone() })
}

impl<S: tower::Service<Request, Response = Response, Error = Infallible>> tower::Service<Request> for Guard<S> {
    type Response = Response;
    type Error = Infallible;
    type Future = Either<S::Future, Ready<Result<Response, Infallible>>>;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Infallible>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request) -> Self::Future {
        match self.access.check(&mut request) {
            Ok(()) => Either::Left(self.inner.call(request)),
            Err(error) => Either::Right(ready(Ok(error.into_response()))),
        }
    }
}
