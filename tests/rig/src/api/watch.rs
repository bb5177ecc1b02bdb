//! Following a collection: a list, then watches that resume from the last version seen.

use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;

use super::items;
use crate::{Api, ApiError, Result, Value};

/// What [`Api::follow`] reports.
#[derive(Debug)]
pub enum Event {
    /// The whole collection, at the start and whenever the watch could not be resumed.
    Listed(Vec<Value>),
    Applied(Value),
    Deleted(Value),
}

#[derive(Deserialize)]
struct Line {
    #[serde(rename = "type")]
    kind: String,
    object: Value,
}

impl Api {
    /// Reports every change to the collection at `path`, through any outage, until it is dropped.
    pub async fn follow(&self, path: &str, mut report: impl FnMut(Event)) {
        let mut version = None;
        loop {
            if let Err(error) = self.watch(path, &mut version, &mut report).await {
                if ApiError::code_of(&error) == Some(410) {
                    version = None;
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }

    async fn watch(
        &self,
        path: &str,
        version: &mut Option<String>,
        report: &mut impl FnMut(Event),
    ) -> Result {
        let version_of = |object: &Value| object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
        if version.is_none() {
            let mut list = self.get(path).await?;
            *version = version_of(&list);
            report(Event::Listed(items(&mut list)));
        }
        let joint = if path.contains('?') { '&' } else { '?' };
        let from = version.as_deref().unwrap_or_default();
        let uri = format!("{path}{joint}watch=true&allowWatchBookmarks=true&resourceVersion={from}");
        let mut body = self.open(http::Request::get(uri).body(Vec::new().into())?).await?;

        let mut buffer = Vec::new();
        while let Some(frame) = body.frame().await {
            buffer.extend_from_slice(&frame?.into_data().unwrap_or_default());
            let complete = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for line in serde_json::Deserializer::from_slice(&buffer[..complete]).into_iter() {
                let Line { kind, object } = line?;
                // An error's Status has no version, so the next round lists again.
                *version = version_of(&object);
                match kind.as_str() {
                    "ADDED" | "MODIFIED" => report(Event::Applied(object)),
                    "DELETED" => report(Event::Deleted(object)),
                    _ => {}
                }
            }
            buffer.drain(..complete);
        }
        Ok(())
    }
}
