//! Paths and query strings, with errors that name the parameter.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use utoipa::IntoParams;

use crate::error::{Code, Error, Result, bail, ensure, quoted, suggestion};
use crate::service::PageRequest;

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
/// These hold users' text, which is left as it is.
const TEXT_PARAMETERS: [&str; 5] = ["by", "class", "keep", "key", "missing"];
/// These are lists, and may be given more than once.
const LIST_PARAMETERS: [&str; 2] = ["keep", "missing"];

pub struct Path<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Code::MalformedRequest.because(rejection.body_text()))
    }
}

/// The query string, shared between two sets of optional parameters. One that neither has is refused,
/// since a misspelt option must not be ignored.
pub struct Query<A, B = Nothing>(pub A, pub B);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Nothing {}

pub trait Parameters: Default + DeserializeOwned + IntoParams + Send {
    fn names() -> Vec<String> {
        Self::into_params(|| None).into_iter().map(|parameter| parameter.name).collect()
    }
}

impl<T: Default + DeserializeOwned + IntoParams + Send> Parameters for T {}

impl<S: Sync, A: Parameters, B: Parameters> FromRequestParts<S> for Query<A, B> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(query) = parts.uri.query() else { return Ok(Self(A::default(), B::default())) };
        let given: Vec<(String, String)> =
            serde_urlencoded::from_str(query).map_err(|error| Code::InvalidQuery.because(error.to_string()))?;
        parse_query(given).map(|(a, b)| Self(a, b))
    }
}

pub fn parse_query<A: Parameters, B: Parameters>(given: impl IntoIterator<Item = (String, String)>) -> Result<(A, B)> {
    let known = [A::names(), B::names()].concat();
    let mut pairs = indexmap::IndexMap::<String, String>::new();
    for (name, value) in given {
        ensure!(
            known.contains(&name),
            InvalidQuery,
            "unknown query parameter {}{}",
            quoted(&name),
            suggestion(&name, known.iter().map(String::as_str))
        );
        // Python spells its booleans with capitals.
        let value = if ["True", "False"].contains(&value.as_str()) && !TEXT_PARAMETERS.contains(&name.as_str()) {
            value.to_lowercase()
        } else {
            value
        };
        match pairs.get_mut(&name) {
            Some(list) if LIST_PARAMETERS.contains(&name.as_str()) => list.extend([",", &value]),
            Some(_) => bail!(InvalidQuery, "`{name}` is given twice"),
            None => drop(pairs.insert(name, value)),
        }
    }
    Ok((parse(&pairs)?, parse(&pairs)?))
}

fn parse<T: DeserializeOwned>(pairs: &indexmap::IndexMap<String, String>) -> Result<T> {
    let read = |pairs: &[(&String, &String)]| {
        serde_urlencoded::from_str::<T>(&serde_urlencoded::to_string(pairs).unwrap_or_default())
    };
    let pairs: Vec<_> = pairs.iter().collect();
    read(&pairs).map_err(|error| {
        let invalid = pairs.iter().find(|&&pair| read(&[pair]).is_err());
        Code::InvalidQuery.because(invalid.map_or_else(
            || error.to_string(),
            |(name, value)| format!("`{name}` cannot be {}: {error}", quoted(value)),
        ))
    })
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// By default 100.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
    /// The `next` of the page before.
    after: Option<String>,
}

impl PageQuery {
    pub fn into_request(self) -> Result<PageRequest> {
        let limit = self.limit.unwrap_or(DEFAULT_PAGE_SIZE);
        ensure!((1..=MAX_PAGE_SIZE).contains(&limit), InvalidQuery, "`limit` must be from 1 to {MAX_PAGE_SIZE}");
        Ok(PageRequest { after: self.after, limit })
    }
}

pub const MAX_WAIT: Duration = Duration::from_hours(1);

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WaitQuery {
    /// Seconds to wait for the end. More than an hour counts as an hour.
    #[param(minimum = 0)]
    wait: Option<f64>,
}

impl WaitQuery {
    pub fn or(&self, default: Duration) -> Result<Duration> {
        let Some(seconds) = self.wait else { return Ok(default) };
        ensure!(seconds >= 0.0, InvalidQuery, "`wait` must be a number of seconds from 0 up");
        Ok(Duration::from_secs_f64(seconds.min(MAX_WAIT.as_secs_f64())))
    }
}
