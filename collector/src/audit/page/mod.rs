//! `/audit`: three static files. They hold no data, so they need no key.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::Redirect;
use axum::routing::get;

pub(super) const STYLE: &str = include_str!("style.css");

/// Nothing loads from elsewhere, and the browser refuses to turn any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = [
        ("/audit", "text/html; charset=utf-8", include_str!("index.html")),
        ("/audit/page.js", "text/javascript; charset=utf-8", include_str!("page.js")),
        ("/audit/style.css", "text/css; charset=utf-8", STYLE),
    ];
    let with_slash = Router::new().route("/audit/", get(async || Redirect::to("../audit")));
    files.into_iter().fold(with_slash, |routes, (path, kind, content)| {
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
