//! Watches. Each is a cursor into the store's history, moved only when its reader polls, so a slow reader
//! costs no memory and delays no one.

use std::{borrow::Cow, convert::Infallible, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use http_body::Frame;
use http_body_util::StreamBody;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::{Body, Call, Reply, respond, view::View};
use crate::dev::store::{Kind, Store, objects::Change, selector::Selector};

const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);
/// The API server also ends a watch that asked for no limit, within an hour.
const LONGEST: Duration = Duration::from_secs(3600);

struct Watch {
    store: Store,
    kind: Kind,
    selector: Selector,
    view: View,
    /// Everything up to this version has been sent.
    cursor: u64,
    next_bookmark: Option<Instant>,
    deadline: Instant,
    has_ended: bool,
}

pub fn open(store: &Store, call: &Call<'_>) -> Reply {
    let (kind, view, selector) = (call.kind, call.view, call.selector()?);
    // With no version to resume from, a watch starts by adding what exists.
    let (cursor, existing) = match call.number("resourceVersion")? {
        Some(version) => (version, Vec::new()),
        None => store.read(|objects| (objects.version(), objects.list(kind, &selector))),
    };
    let limit = call.number("timeoutSeconds")?.map_or(LONGEST, Duration::from_secs).min(LONGEST);
    let now = Instant::now();
    let watch = Watch {
        store: store.clone(),
        kind,
        selector,
        view,
        cursor,
        next_bookmark: call.flag("allowWatchBookmarks").then_some(now + BOOKMARK_PERIOD),
        deadline: now + limit,
        has_ended: false,
    };
    let existing = stream::iter(existing).map(move |object| line("ADDED", &view.one(kind, &object)));
    let changes = stream::unfold(watch, |mut watch| async move { Some((watch.next_line().await?, watch)) });
    let frames = existing.chain(changes).map(|line| Ok::<_, Infallible>(Frame::data(line)));
    Ok(respond(StatusCode::OK, "application/json", "").map(|_| Body::new(StreamBody::new(frames))))
}

impl Watch {
    async fn next_line(&mut self) -> Option<Bytes> {
        let store = self.store.clone();
        while !self.has_ended {
            let changed = store.next_change();
            let now = Instant::now();
            if now >= self.deadline {
                self.has_ended = true;
                // A last bookmark lets the client resume from a recent version.
                return self.next_bookmark.map(|_| self.bookmark());
            }
            if let Some(line) = self.advance() {
                return Some(line);
            }
            if self.next_bookmark.is_some_and(|due| now >= due) {
                self.next_bookmark = Some(now + BOOKMARK_PERIOD);
                return Some(self.bookmark());
            }
            let wake = self.next_bookmark.map_or(self.deadline, |due| due.min(self.deadline));
            timeout_at(wake, changed).await.ok();
        }
        None
    }

    /// Moves the cursor to the next change that the reader should see, or to the present.
    fn advance(&mut self) -> Option<Bytes> {
        self.store.clone().read(|objects| {
            let mut changes = match objects.changes_after(self.kind, self.cursor) {
                Ok(changes) => changes,
                Err(expired) => {
                    self.has_ended = true;
                    return Some(line("ERROR", &expired.to_json()));
                }
            };
            let (version, line) =
                changes.find_map(|change| Some((change.version, self.event(change)?))).unzip();
            self.cursor = version.unwrap_or(objects.version());
            line
        })
    }

    /// An object that enters or leaves the selection is added or deleted, as far as the reader can tell.
    fn event(&self, change: &Change) -> Option<Bytes> {
        let [old, new] =
            [&change.old, &change.new].map(|it| it.as_deref().filter(|it| self.selector.matches(it)));
        let (event, object) = match (old, new) {
            (None, Some(new)) => ("ADDED", Cow::Borrowed(new)),
            (Some(_), Some(new)) => ("MODIFIED", Cow::Borrowed(new)),
            (old, None) => {
                let mut last = old?.clone();
                last["metadata"]["resourceVersion"] = change.version.to_string().into();
                ("DELETED", Cow::Owned(last))
            }
        };
        Some(line(event, &self.view.one(self.kind, &object)))
    }

    fn bookmark(&self) -> Bytes {
        let metadata = json!({"resourceVersion": self.cursor.to_string()});
        let object =
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name(), "metadata": metadata});
        line("BOOKMARK", &self.view.one(self.kind, &object))
    }
}

fn line(event: &str, object: &Value) -> Bytes {
    format!("{{\"type\":\"{event}\",\"object\":{object}}}\n").into()
}
