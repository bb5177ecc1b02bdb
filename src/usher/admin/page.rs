//! The status page's files, which are part of the binary. The scripts put text on the page only as text.

use http::{HeaderValue, Response, StatusCode, header};

use crate::net::{Body, respond};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
const FILES: [(&str, &str, &str); 12] = [
    ("style.css", STYLE, include_str!("page/style.css")),
    ("tables.css", STYLE, include_str!("page/tables.css")),
    ("plots.css", STYLE, include_str!("page/plots.css")),
    ("icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("main.js", SCRIPT, include_str!("page/main.js")),
    ("controls.js", SCRIPT, include_str!("page/controls.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("format.js", SCRIPT, include_str!("page/format.js")),
    ("hold.js", SCRIPT, include_str!("page/hold.js")),
    ("plots.js", SCRIPT, include_str!("page/plots.js")),
    ("search.js", SCRIPT, include_str!("page/search.js")),
    ("tables.js", SCRIPT, include_str!("page/tables.js")),
];

/// Nothing from elsewhere, no markup made from strings, and no framing, by which another site could borrow clicks.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// The page, with the status that it draws first.
pub fn index(status_json: &str) -> Response<Body> {
    // In JSON `<` occurs only within strings, where this means the same and cannot end the element.
    let page = include_str!("page/index.html").replace("{STATUS}", &status_json.replace('<', "\\u003c"));
    guarded("text/html; charset=utf-8", page)
}

pub fn file(name: &str) -> Option<Response<Body>> {
    FILES.iter().find(|(known, ..)| *known == name).map(|&(_, kind, text)| guarded(kind, text))
}

pub fn guarded(content_type: &'static str, body: impl Into<bytes::Bytes>) -> Response<Body> {
    let mut response = respond(StatusCode::OK, content_type, body);
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
