//! Kubernetes Events. Each is a write, as costly as the one it reports, so they are sent one at a time and
//! shed first under load.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Event;
use serde::{Serialize, de::IgnoredAny};
use serde_json::{Value, json};
use smol_str::SmolStr;
use tokio::{sync::mpsc, time::Instant};
use tracing::debug;

use super::{ApiError, Cluster, Collection, ObjectKey, RateLimit, limiter::TokenBucket};
use crate::{clock, random};

const QUEUE: usize = 512;
const LONGEST_MESSAGE: usize = 1024;
const ROUTINE_RATE: RateLimit =
    RateLimit { per_second: NonZeroU32::new(5).unwrap(), burst: NonZeroU32::new(50).unwrap() };
/// With this many calls in flight, routine events are shed.
const BUSY: usize = 8;
/// A warning that is repeated within this time is sent once.
const REPEAT_WINDOW: Duration = Duration::from_secs(300);

/// The object that an event is about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    api_version: SmolStr,
    kind: SmolStr,
    namespace: SmolStr,
    name: SmolStr,
    uid: SmolStr,
}

impl Subject {
    pub fn new<K: kube::Resource<DynamicType = ()>>(key: &ObjectKey, uid: &str) -> Self {
        let ObjectKey { namespace, name } = key.clone();
        Self {
            api_version: K::api_version(&()).into(),
            kind: K::kind(&()).into(),
            namespace,
            name,
            uid: uid.into(),
        }
    }

    pub fn of<K: kube::Resource<DynamicType = ()>>(object: &K) -> Self {
        Self::new::<K>(&ObjectKey::of(object), object.meta().uid.as_deref().unwrap_or(""))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Severity {
    Routine,
    Normal,
    Warning,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    severity: Severity,
    subject: Subject,
    reason: String,
    message: String,
}

impl Entry {
    fn new(severity: Severity, subject: Subject, reason: &str, message: &str) -> Self {
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
        Self { severity, subject, reason: reason.to_owned(), message }
    }
}

/// Records events without ever waiting. Its task ends when the last clone is dropped and the queue is empty.
#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Entry>,
    routine: Arc<TokenBucket>,
    source: Source,
}

impl Events {
    pub(super) fn start(cluster: &Cluster, component: &'static str) -> Self {
        let (queue, entries) = mpsc::channel(QUEUE);
        let source = Source { cluster: cluster.clone(), component };
        tokio::spawn(cluster.tasks().supervised("event recorder", send_all(source.clone(), entries)));
        Self { queue, routine: Arc::new(TokenBucket::new(ROUTINE_RATE)), source }
    }

    /// A Normal event that happens to every game server. Only a few a second are kept, and none under load.
    pub fn routine(&self, subject: Subject, reason: &str, message: &str) {
        if self.routine.try_take() {
            self.record(Severity::Routine, subject, reason, message);
        }
    }

    /// A Warning that any request can cause, and that therefore shares the rate limit of routine events.
    pub fn routine_warning(&self, subject: Subject, reason: &str, message: &str) {
        if self.routine.try_take() {
            self.warning(subject, reason, message);
        }
    }

    pub fn normal(&self, subject: Subject, reason: &str, message: &str) {
        self.record(Severity::Normal, subject, reason, message);
    }

    /// A Warning event. Exact repeats within five minutes are dropped.
    pub fn warning(&self, subject: Subject, reason: &str, message: &str) {
        self.record(Severity::Warning, subject, reason, message);
    }

    /// A Warning that must not be shed. It passes the queue by, and its caller decides whether to try again.
    pub async fn warn_now(
        &self,
        subject: Subject,
        reason: &str,
        message: &str,
        (annotation, value): (&str, &str),
    ) -> Result<(), ApiError> {
        let entry = Entry::new(Severity::Warning, subject, reason, message);
        self.source.create(&entry, &json!({ annotation: value })).await
    }

    fn record(&self, severity: Severity, subject: Subject, reason: &str, message: &str) {
        if self.queue.try_send(Entry::new(severity, subject, reason, message)).is_err() {
            debug!(reason, "dropped an event because too many are waiting");
        }
    }
}

#[derive(Clone)]
struct Source {
    cluster: Cluster,
    component: &'static str,
}

impl Source {
    async fn create(&self, entry: &Entry, annotations: &Value) -> Result<(), ApiError> {
        let Entry { severity, subject, reason, message } = entry;
        let now = clock::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        let mut event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": { "name": format!("{}.{:016x}", subject.name, random::draw::<u64>()) },
            "involvedObject": subject,
            "type": if *severity == Severity::Warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": { "component": self.component },
            "reportingComponent": self.component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        if !annotations.is_null() {
            event["metadata"]["annotations"] = annotations.clone();
        }
        let events = Collection::of::<Event>().in_namespace(namespace);
        self.cluster.create::<IgnoredAny>(&events, &event).await.map(drop)
    }
}

async fn send_all(source: Source, mut entries: mpsc::Receiver<Entry>) {
    let mut warned: HashMap<Entry, Instant> = HashMap::new();
    while let Some(entry) = entries.recv().await {
        warned.retain(|_, at| at.elapsed() < REPEAT_WINDOW);
        let shed = entry.severity == Severity::Routine && source.cluster.0.limiter.calls_in_flight() >= BUSY;
        if shed || warned.contains_key(&entry) {
            continue;
        }
        match source.create(&entry, &Value::Null).await {
            Ok(()) if entry.severity == Severity::Warning && warned.len() < QUEUE => {
                warned.insert(entry, Instant::now());
            }
            Ok(()) => {}
            Err(error) => debug!(reason = entry.reason, %error, "could not record an event"),
        }
    }
}
