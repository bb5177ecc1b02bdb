//! The buttons that the page has under `usher dev`, and their protection against cross-site requests (CSRF).

use http::{HeaderMap, header};

use super::{access::cannot_be_rebound, status::Dev};

/// A browser sends a header of this kind to another origin only if a preflight allows it, and none does.
const CSRF_HEADER: &str = "usher-dev";

pub trait Controls: Send + Sync {
    fn state(&self) -> Dev;
    /// Runs a command such as `cut us`, or says what is wrong with it.
    fn execute(&self, command: &str) -> Result<(), String>;
}

/// Whether a request comes from the page itself, or from a program on this machine.
pub fn check_sender(headers: &HeaderMap) -> Result<(), &'static str> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    if !cannot_be_rebound(host) {
        return Err("the controls work only at localhost or 127.0.0.1");
    }
    if text(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
        return Err("the controls work only from the status page");
    }
    if headers.contains_key(CSRF_HEADER) { Ok(()) } else { Err("the controls need the header usher-dev") }
}
