//! The rows in a request to a model: its body, or the dataset that its body names.

use axum::extract::Request;
use serde::Deserialize;

use super::access::Scope;
use super::body::RequestBody;
use crate::error::Result;
use crate::formats::{ReadOptions, Source};
use crate::service::{InputRows, Service};

/// A body that names a dataset is shorter than this, so longer ones need not be parsed to find out.
const MAX_REFERENCE_BYTES: usize = 200;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct DatasetReference {
    dataset: String,
}

pub async fn receive(service: &Service, request: Request, options: ReadOptions) -> Result<InputRows> {
    let (parts, body) = request.into_parts();
    let permit = service.admission.permit();
    let file = RequestBody::new(&parts.headers, body)?.file(service, &permit, options).await?;
    let Some(id) = named_dataset(&file.source) else { return Ok(InputRows::File(file)) };
    if let Some(scope) = parts.extensions.get::<Scope>() {
        // `keep` would echo the stored rows.
        scope.require(Scope::Read)?;
    }
    Ok(InputRows::Dataset(id))
}

fn named_dataset(source: &Source) -> Option<String> {
    let bytes = source.location().ok().filter(|bytes| bytes.len() < MAX_REFERENCE_BYTES && !bytes.contains(&b'['))?;
    serde_json::from_slice(bytes).ok().map(|DatasetReference { dataset }| dataset)
}
