//! Chooses the type of a reply by the request's `Accept` (RFC 9110, section 12.5.1).

use axum::http::{HeaderMap, header};
use headers_accept::Accept;
use mediatype::{MediaType, MediaTypeList, ReadParams, names};

/// Returns the most wanted of the `offers`, each of which has its content type. If none is wanted, it is the first.
pub fn negotiate<T: Copy>(headers: &HeaderMap, offers: &[(T, &'static str)]) -> (T, &'static str) {
    let (_, default_type) = offers[0];
    // Nearly every request sends one of these or nothing, and parsing would be a good part of a small prediction.
    if headers.get_all(header::ACCEPT).iter().all(|value| value == "*/*" || value == default_type) {
        return offers[0];
    }
    let types: Vec<_> = offers.iter().map(|(_, offer)| MediaType::parse(offer).expect("a valid type")).collect();
    let types: Vec<_> = types.iter().map(MediaType::essence).collect();
    let best = parse(headers).and_then(|accept| accept.negotiate(&types));
    offers[types.iter().position(|offer| Some(offer) == best).unwrap_or(0)]
}

/// Each type is offered in one form only, so parameters such as `charset` are dropped. So are malformed ranges.
fn parse(headers: &HeaderMap) -> Option<Accept> {
    let values = headers.get_all(header::ACCEPT).into_iter().filter_map(|value| value.to_str().ok());
    let with_weight_only = |range: MediaType| match range.get_param(names::Q) {
        Some(weight) => format!("{};q={weight}", range.essence()),
        None => range.essence().to_string(),
    };
    let ranges: Vec<String> = values.flat_map(MediaTypeList::new).flatten().map(with_weight_only).collect();
    ranges.join(",").parse().ok()
}
