//! `/audit`: static files. They hold no data, so they need no key.

use axum::Router;
use axum::extract::RawQuery;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Redirect;
use axum::routing::get;

pub(super) const STYLE: &str = include_str!("style.css");

/// Nothing loads from elsewhere, and the browser refuses to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const HTML: &str = "text/html; charset=utf-8";
const CSS: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: &[(&str, &str, &str)] = &[
    ("/audit", HTML, include_str!("index.html")),
    ("/audit/style.css", CSS, STYLE),
    ("/audit/page.css", CSS, include_str!("page.css")),
    ("/audit/page.js", SCRIPT, include_str!("page.js")),
    ("/audit/api.js", SCRIPT, include_str!("api.js")),
    ("/audit/details.js", SCRIPT, include_str!("details.js")),
    ("/audit/dom.js", SCRIPT, include_str!("dom.js")),
    ("/audit/downloads.js", SCRIPT, include_str!("downloads.js")),
    ("/audit/fields.js", SCRIPT, include_str!("fields.js")),
    ("/audit/filters.js", SCRIPT, include_str!("filters.js")),
    ("/audit/progress.js", SCRIPT, include_str!("progress.js")),
    ("/audit/records.js", SCRIPT, include_str!("records.js")),
    ("/audit/verification.js", SCRIPT, include_str!("verification.js")),
];

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.iter().fold(Router::new().route("/audit/", get(without_slash)), |routes, &(path, kind, content)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
            (CACHE_CONTROL, "no-cache"),
        ];
        routes.route(path, get((headers, content)))
    })
}

async fn without_slash(RawQuery(filters): RawQuery) -> Redirect {
    Redirect::to(&filters.map_or("../audit".into(), |filters| format!("../audit?{filters}")))
}
