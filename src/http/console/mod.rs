//! The console: static files that call the API from the browser.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// Nothing inline, nothing from another host, and no way to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// Each file's path, type and text.
macro_rules! files {
    ($($kind:literal: $($name:literal)+;)+) => {
        [$($((concat!("/console/", $name), $kind, include_str!(concat!("files/", $name))),)+)+]
    };
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "text/css; charset=utf-8": "console.css";
        "image/svg+xml": "icon.svg";
        "text/javascript; charset=utf-8": "main.js" "api.js" "dom.js" "format.js" "parts.js" "charts.js" "datasets.js" "dataset.js"
            "train.js" "jobs.js" "models.js" "quality.js" "confusion.js" "effects.js" "weights.js" "trial.js" "versions.js";
    };
    let page = ("/", "text/html; charset=utf-8", include_str!("files/index.html"));
    files.into_iter().chain([page]).fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (header::CONTENT_TYPE, kind),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get(async move || (headers, text)))
    })
}
