//! One page of a list.

use serde::Serialize;
use utoipa::ToSchema;

use crate::store::PageRequest;

#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// What to send as `after` for the next page. Null on the last.
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// `items` has one more than the request's limit if there is a next page.
    pub(super) fn new(mut items: Vec<T>, request: &PageRequest, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > request.limit;
        items.truncate(request.limit);
        Self { next: items.last().filter(|_| has_more).map(cursor), items }
    }
}
