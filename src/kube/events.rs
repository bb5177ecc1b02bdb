//! Kubernetes Events. Each is a write, as costly as the one it reports, so they are sent one at a time and
//! shed first under load.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Event;
use serde::{Serialize, de::IgnoredAny};
use serde_json::json;
use smol_str::SmolStr;
use tokio::{sync::mpsc, time::Instant};
use tracing::debug;

use super::{Cluster, Collection, ObjectKey, RateLimit, limiter::TokenBucket};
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

/// Records events without ever waiting. Its task ends when the last clone is dropped and the queue is empty.
#[derive(Clone)]
pub struct Events {
    queue: mpsc::Sender<Entry>,
    routine: Arc<TokenBucket>,
}

impl Events {
    pub(super) fn start(cluster: &Cluster, component: &'static str) -> Self {
        let (queue, entries) = mpsc::channel(QUEUE);
        tokio::spawn(
            cluster.tasks().supervised("event recorder", send_all(cluster.clone(), component, entries)),
        );
        Self { queue, routine: Arc::new(TokenBucket::new(ROUTINE_RATE)) }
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

    fn record(&self, severity: Severity, subject: Subject, reason: &str, message: &str) {
        let message = message[..message.floor_char_boundary(LONGEST_MESSAGE)].to_owned();
        if self.queue.try_send(Entry { severity, subject, reason: reason.to_owned(), message }).is_err() {
            debug!(reason, "dropped an event because too many are waiting");
        }
    }
}

async fn send_all(cluster: Cluster, component: &'static str, mut entries: mpsc::Receiver<Entry>) {
    let mut warned: HashMap<Entry, Instant> = HashMap::new();
    while let Some(entry) = entries.recv().await {
        warned.retain(|_, at| at.elapsed() < REPEAT_WINDOW);
        let shed = entry.severity == Severity::Routine && cluster.0.limiter.calls_in_flight() >= BUSY;
        if shed || warned.contains_key(&entry) {
            continue;
        }
        let Entry { severity, subject, reason, message } = &entry;
        let now = clock::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
        let namespace = if subject.namespace.is_empty() { "default" } else { &subject.namespace };
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": { "name": format!("{}.{:016x}", subject.name, random::draw::<u64>()) },
            "involvedObject": subject,
            "type": if *severity == Severity::Warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": message,
            "source": { "component": component },
            "reportingComponent": component,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        match cluster.create::<IgnoredAny>(&Collection::of::<Event>().in_namespace(namespace), &event).await {
            Ok(_) if *severity == Severity::Warning && warned.len() < QUEUE => {
                warned.insert(entry, Instant::now());
            }
            Ok(_) => {}
            Err(error) => debug!(reason, %error, "could not record an event"),
        }
    }
}
