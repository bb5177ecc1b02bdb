//! The cache's record of a stored GameServer, and what a request then does with it.

use super::{Request, cache::Watched, request::actions};

/// Says whether `input` could be read.
pub fn record(input: &[u8], request: &Request) -> bool {
    let Ok(Watched(server)) = serde_json::from_slice(input) else { return false };
    let mut server = std::sync::Arc::unwrap_or_clone(server);
    request.selectors.iter().for_each(|selector| _ = selector.matches(&server));
    let applied = actions::apply(request, &mut server);
    actions::reverse(&applied.effect, &mut server);
    true
}
