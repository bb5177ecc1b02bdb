//! What `usher dev` prints as it runs: one line for each request, each server's change of state, and each warning.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use serde_json::Value;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    Layer, Registry,
    filter::Targets,
    layer::{Context, SubscriberExt},
    util::SubscriberInitExt,
};

use super::topology::Name;
use crate::{
    dev::store::{Kind, Store},
    terminal::{print, printable},
};

/// The message of the gateway's debug line for each call.
const CALL: &str = "allocation";
/// Targets whose info events are shown. They report recoveries, undos and growth, which follow an injected fault.
const INFO_TARGETS: [&str; 3] = ["usher::routing", "usher_allocation", "usher::demand"];

#[derive(Clone)]
pub struct EventLog {
    is_verbose: bool,
    is_muted: Arc<AtomicBool>,
}

impl EventLog {
    /// Takes over the process's logs.
    pub fn install(is_verbose: bool) -> Self {
        let log = Self { is_verbose, is_muted: Arc::default() };
        // A target matches by prefix, so this covers the `usher_*` crates too.
        let targets = Targets::new().with_default(Level::WARN).with_target("usher", Level::DEBUG);
        let _ = Registry::default().with(log.clone().with_filter(targets)).try_init();
        log
    }

    /// Reports the servers of `store` from now on.
    pub fn follow(&self, region: Name, store: &Store) {
        let is_muted = self.is_muted.clone();
        store.on_change(move |kind, old, new| {
            if let Some(text) =
                new.filter(|_| kind == Kind::GameServer).and_then(|new| change_of_state(old, new))
                && !is_muted.load(Relaxed)
            {
                line(Some(region), &text);
            }
        });
    }

    /// While they stop, the regions would only log errors about each other.
    pub fn mute(&self) {
        self.is_muted.store(true, Relaxed);
    }
}

pub fn line(region: Option<Name>, text: &str) {
    let (time, region) = (jiff::Zoned::now(), region.map_or("", Name::as_str));
    // A failed write cannot be reported anywhere.
    let _ = print(format_args!("{} {region:4}  {}", time.strftime("%H:%M:%S"), printable(text)));
}

fn change_of_state(old: Option<&Value>, new: &Value) -> Option<String> {
    let state = &new["status"]["state"];
    let has_changed = old.is_none_or(|old| old["status"]["state"] != *state);
    let is_notable =
        |state: &&str| ["Ready", "Reserved", "Allocated", "Shutdown", "Unhealthy", "Error"].contains(state);
    let state = state.as_str().filter(|_| has_changed).filter(is_notable)?;
    Some(format!("{} is {state}", new["metadata"]["name"].as_str()?))
}

impl<S: Subscriber> Layer<S> for EventLog {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if self.is_muted.load(Relaxed) {
            return;
        }
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (level, message) = (*event.metadata().level(), fields.take("message"));
        let text = if message == CALL && !self.is_verbose {
            fields.as_call()
        } else if level <= Level::WARN {
            Some(format!("warning: {message}{fields}"))
        } else {
            let is_shown = level == Level::INFO
                && INFO_TARGETS.iter().any(|part| event.metadata().target().starts_with(part));
            (self.is_verbose || is_shown).then(|| format!("{message}{fields}"))
        };
        if let Some(text) = text {
            line(thread::current().name().and_then(|name| name.parse().ok()), &text);
        }
    }
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, String>);

impl Fields {
    fn take(&mut self, name: &str) -> String {
        self.0.remove(name).unwrap_or_default()
    }

    /// `None` for a call from another region, which that region reports.
    fn as_call(&mut self) -> Option<String> {
        if self.take("forwarded") == "true" {
            return None;
        }
        let [cluster, server, address, passed_over, elapsed, code, reason] =
            ["served_by", "server", "address", "passed_over", "elapsed_ms", "code", "reason"]
                .map(|name| self.take(name));
        let elapsed = elapsed.parse::<f64>().unwrap_or_default().round();
        Some(match (server.is_empty(), passed_over.is_empty()) {
            (true, _) => format!("-> no server, in {elapsed} ms: {code}: {reason}"),
            (false, true) => format!("-> {cluster}: {server} at {address}, in {elapsed} ms"),
            (false, false) => {
                format!("-> {cluster}: {server} at {address}, in {elapsed} ms (passed over {passed_over})")
            }
        })
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0.insert(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name(), value.to_owned());
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| write!(f, "  {name}={value}"))
    }
}

#[cfg(test)]
mod tests {
    use std::any::type_name;

    #[test]
    fn the_targets_name_modules_that_exist() {
        let types = [type_name::<crate::routing::Router>(), type_name::<usher_allocation::Allocator>()];
        for (name, target) in types.iter().zip(super::INFO_TARGETS) {
            assert!(name.starts_with(&format!("{target}::")), "{name} is not in {target}");
        }
    }
}
