//! The page's search for a match, which unlike the rest of the page calls other clusters.

use std::sync::Arc;

use http::{Response, StatusCode};
use tokio::sync::Semaphore;

use super::{JSON, page};
use crate::{
    net::{Body, respond_text},
    routing::Router,
};

/// The port has no authentication, and each search costs a call to every cluster.
const MAX_SEARCHES: usize = 4;
const LONGEST_TEXT: usize = 512;

#[derive(Clone)]
pub struct Searcher {
    router: Router,
    permits: Arc<Semaphore>,
}

impl Searcher {
    pub fn new(router: Router) -> Self {
        Self { router, permits: Arc::new(Semaphore::new(MAX_SEARCHES)) }
    }

    /// `query` is the URL's, with the text in `q`.
    pub async fn answer(self, query: String) -> Response<Body> {
        let Ok(_permit) = self.permits.try_acquire() else {
            return respond_text(StatusCode::SERVICE_UNAVAILABLE, "too many searches are in progress\n");
        };
        let text = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "q").unwrap_or_default().1;
        let text = text.trim();
        if !(1..=LONGEST_TEXT).contains(&text.len()) {
            return respond_text(
                StatusCode::BAD_REQUEST,
                format!("the text must have 1 to {LONGEST_TEXT} bytes\n"),
            );
        }
        page::guarded(JSON, serde_json::to_string(&self.router.search(text).await).unwrap_or_default())
    }
}
