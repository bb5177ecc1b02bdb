//! The claim window and the idle limit: how long an Allocated server may wait for its first player, how long it may
//! stay empty after its last, and how its game tells of players. A Fleet opts in with annotations on its template.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use jiff::Timestamp;

use super::{
    Cause, Counter, GameServer, GameServerSpec, GameServerStatus, List, State, Violation, keys, syntax,
};
use crate::{Gate, Gates, parse_duration};

/// Annotation on servers: the window's length, such as `90s`.
pub const WINDOW: &str = "usher.dev/claim-window";
/// Annotation on servers: how long the game may report that it is empty, such as `10m`.
pub const IDLE_LIMIT: &str = "usher.dev/idle-limit";
/// Annotation on servers: the [`Signal`] that closes the window, and whose count says that the server is empty.
pub const SIGNAL: &str = "usher.dev/claim-signal";

/// Annotation on servers, from a gateway: a random name for the question whether a player has come.
pub const QUESTION: &str = "usher.dev/claim-question";
/// Annotation on servers, from the sidecar: its [`answer`].
pub const ANSWER: &str = "usher.dev/claim-answer";

/// Anything shorter is a mistaken unit, and would end every match.
const SHORTEST: Duration = Duration::from_secs(1);

type Annotations = BTreeMap<String, String>;

/// It has at least one of the two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timeouts {
    pub claim_window: Option<Duration>,
    pub idle_limit: Option<Duration>,
    pub signal: Signal,
}

/// What a game does through the SDK when a player arrives.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Signal {
    #[display("player")]
    Player,
    #[display("counter:{_0}")]
    Counter(String),
    #[display("list:{_0}")]
    List(String),
    /// The key as the game passes it, without the SDK's prefix.
    #[display("label:{_0}")]
    Label(String),
}

impl FromStr for Signal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        match (kind.trim().to_ascii_lowercase().as_str(), name.trim()) {
            ("player", "") => Ok(Self::Player),
            ("counter", name) if !name.is_empty() => Ok(Self::Counter(name.into())),
            ("list", name) if !name.is_empty() => Ok(Self::List(name.into())),
            ("label", key) if !key.is_empty() => {
                let key = key.strip_prefix(keys::SDK_PREFIX).unwrap_or(key);
                syntax::label_key(&format!("{}{key}", keys::SDK_PREFIX))
                    .map_err(|rule| format!("no game can set label {key:?}: {rule}"))?;
                Ok(Self::Label(key.into()))
            }
            _ => Err(format!("{text:?} must be player, counter:NAME, list:NAME or label:KEY")),
        }
    }
}

impl Signal {
    /// Its count and capacity in `status`. A label has none.
    pub fn tally(&self, status: &GameServerStatus) -> Option<Counter> {
        match self {
            Self::Player => {
                status.players.as_ref().map(|it| Counter { count: it.count, capacity: it.capacity })
            }
            Self::Counter(name) => status.counters.get(name).copied(),
            Self::List(name) => {
                status.lists.get(name).map(|it| Counter { count: it.count(), capacity: it.capacity })
            }
            Self::Label(_) => None,
        }
    }
}

impl Timeouts {
    /// Those that `annotations` ask for, if any. `path` is their own, such as `metadata.annotations`.
    ///
    /// A signal that a game with this `spec` could never give is refused, since it would end every match.
    pub fn read(
        annotations: Option<&Annotations>,
        spec: &GameServerSpec,
        gates: Gates,
        path: &str,
    ) -> Result<Option<Self>, Violation> {
        let refuse = |key, cause, message: String| Violation::new(format!("{path}[{key}]"), cause, message);
        let value = |key: &str| annotations?.get(key);
        let length = |key| match value(key).map(|text| parse_duration(text)).transpose() {
            Err(error) => Err(refuse(key, Cause::Invalid, error.to_string())),
            Ok(Some(length)) if length < SHORTEST => {
                Err(refuse(key, Cause::Invalid, format!("must be at least {SHORTEST:?}")))
            }
            Ok(length) => Ok(length),
        };
        let signal = match ([WINDOW, IDLE_LIMIT].into_iter().find(|key| value(key).is_some()), value(SIGNAL))
        {
            (None, None) => return Ok(None),
            (Some(_), Some(signal)) => signal,
            (None, Some(_)) => {
                let message = format!("needed with {SIGNAL}, unless there is {IDLE_LIMIT}");
                return Err(refuse(WINDOW, Cause::Required, message));
            }
            (Some(key), None) => return Err(refuse(SIGNAL, Cause::Required, format!("needed with {key}"))),
        };
        let (claim_window, idle_limit) = (length(WINDOW)?, length(IDLE_LIMIT)?);
        let signal = signal
            .parse()
            .and_then(|signal| can_be_given(signal, spec, gates))
            .and_then(|signal| if idle_limit.is_some() { can_show_empty(signal, spec) } else { Ok(signal) })
            .map_err(|message| refuse(SIGNAL, Cause::Invalid, message))?;
        Ok(Some(Self { claim_window, idle_limit, signal }))
    }

    /// Those of a stored server. What admission would have refused counts as none.
    pub fn of(server: &GameServer, gates: Gates) -> Option<Self> {
        Self::read(server.metadata.annotations.as_ref(), &server.spec, gates, "").ok()?
    }
}

pub fn answer(question: &str, is_unclaimed: bool) -> String {
    format!("{}:{question:.32}", if is_unclaimed { "unclaimed" } else { "claimed" })
}

/// Whether the server is unclaimed. None if `text` answers some other question.
pub fn read_answer(question: &str, text: &str) -> Option<bool> {
    [true, false].into_iter().find(|is_unclaimed| answer(question, *is_unclaimed) == text)
}

fn can_be_given(signal: Signal, spec: &GameServerSpec, gates: Gates) -> Result<Signal, String> {
    let (gate, declared) = match &signal {
        Signal::Label(_) => return Ok(signal),
        Signal::Player => (Gate::PlayerTracking, true),
        Signal::Counter(name) => (Gate::CountsAndLists, spec.counters.contains_key(name)),
        Signal::List(name) => (Gate::CountsAndLists, spec.lists.contains_key(name)),
    };
    if !gates.enabled(gate) {
        return Err(format!("{:?} needs the feature gate {gate}", signal.to_string()));
    }
    if declared { Ok(signal) } else { Err(format!("{:?} is not declared in the spec", signal.to_string())) }
}

/// One that starts above zero may count free places, and then zero means full.
fn can_show_empty(signal: Signal, spec: &GameServerSpec) -> Result<Signal, String> {
    let starts_empty = match &signal {
        Signal::Label(_) => {
            return Err(format!("must be player, counter:NAME or list:NAME with {IDLE_LIMIT}"));
        }
        Signal::Player => true,
        Signal::Counter(name) => spec.counters.get(name).is_some_and(|counter| counter.count == 0),
        Signal::List(name) => spec.lists.get(name).is_some_and(|list| list.values.is_empty()),
    };
    if starts_empty {
        Ok(signal)
    } else {
        Err(format!("{:?} must start empty with {IDLE_LIMIT}", signal.to_string()))
    }
}

/// Whether `server` has outstayed its window with no sign of a player.
///
/// This is for counting, never for shutting down: the object does not say who changed a counter, nor whether
/// a signal is still on its way from the sidecar.
pub fn is_overdue(server: &GameServer, gates: Gates, now: Timestamp) -> bool {
    let status = &server.status;
    if status.state != State::Allocated || server.metadata.deletion_timestamp.is_some() {
        return false;
    }
    let Some(Timeouts { claim_window: Some(window), signal, .. }) = Timeouts::of(server, gates) else {
        return false;
    };
    let signalled = match &signal {
        Signal::Player => status.players.as_ref().is_some_and(|players| players.count > 0),
        Signal::Counter(name) => {
            let count = |counters: &BTreeMap<_, Counter>| counters.get(name).map(|c| c.count);
            count(&status.counters) != count(&server.spec.counters)
        }
        Signal::List(name) => {
            let [held, initial] = [&status.lists, &server.spec.lists].map(|lists| lists.get(name));
            held.map(|List { values, .. }| values) != initial.map(|List { values, .. }| values)
        }
        Signal::Label(key) => server.label(&format!("{}{key}", keys::SDK_PREFIX)).is_some(),
    };
    let allocated = server.annotation(keys::LAST_ALLOCATED).and_then(|at| at.parse::<Timestamp>().ok());
    !signalled && allocated.and_then(|at| at.checked_add(window).ok()).is_some_and(|end| end < now)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn server(window: &str, signal: &str, change: &Value) -> GameServer {
        let declared = json!({"counters": {"rooms": {"count": 1}}, "lists": {"seats": {}}});
        let mut object = json!({"spec": declared, "status": declared, "metadata": {"annotations": {
            WINDOW: window, SIGNAL: signal, keys::LAST_ALLOCATED: "2030-01-01T00:00:00.5Z",
        }}});
        object["status"]["state"] = json!("Allocated");
        json_patch::merge(&mut object, change);
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn a_signal_is_read_as_people_write_it() {
        for (text, signal) in [
            (" Player ", Signal::Player),
            ("Counter: rooms", Signal::Counter("rooms".into())),
            ("list:a:b", Signal::List("a:b".into())),
            ("label:agones.dev/sdk-Joined", Signal::Label("Joined".into())),
        ] {
            assert_eq!(text.parse(), Ok(signal));
        }
    }

    #[test]
    fn a_window_that_would_end_every_match_is_refused_by_name() {
        let without = |key: &str| json!({"metadata": {"annotations": {key: null}}});
        let idle = |limit: &str| json!({"metadata": {"annotations": {IDLE_LIMIT: limit}}});
        let only_idle = json!({"metadata": {"annotations": {IDLE_LIMIT: "1m", WINDOW: null, SIGNAL: null}}});
        for (window, signal, change, field, cause) in [
            ("1m", "list:seats", idle("10"), IDLE_LIMIT, "not a duration"),
            ("1m", "list:seats", idle("10ms"), IDLE_LIMIT, "at least 1s"),
            ("1m", "list:seats", only_idle, SIGNAL, "needed with usher.dev/idle-limit"),
            ("1m", "label:joined", idle("10m"), SIGNAL, "must be player, counter:NAME or list:NAME"),
            ("1m", "counter:rooms", idle("10m"), SIGNAL, "must start empty"),
            ("60", "list:seats", json!({}), WINDOW, "not a duration"),
            ("60ms", "list:seats", json!({}), WINDOW, "at least 1s"),
            ("1m", "list:seats", without(WINDOW), WINDOW, "needed"),
            ("1m", "list:seats", without(SIGNAL), SIGNAL, "needed"),
            ("1m", "counter:", json!({}), SIGNAL, "must be player"),
            ("1m", "counter:seats", json!({}), SIGNAL, "not declared"),
            ("1m", "label:a/b", json!({}), SIGNAL, "no game can set"),
            ("1m", "player", json!({}), SIGNAL, "PlayerTracking"),
        ] {
            let GameServer { metadata, spec, .. } = server(window, signal, &change);
            let read = Timeouts::read(metadata.annotations.as_ref(), &spec, Gates::default(), "at");
            let refusal = read.unwrap_err().to_string();
            assert!(refusal.starts_with(&format!("at[{field}]")) && refusal.contains(cause), "{refusal}");
        }
    }

    #[test]
    fn a_server_is_overdue_only_while_allocated_past_its_window_without_its_signal() {
        let gates = Gates::default().with(Gate::PlayerTracking, true);
        let now = "2030-01-01T00:01:00Z".parse().unwrap();
        for (signal, given) in [
            ("player", json!({"status": {"players": {"count": 1}}})),
            ("counter:rooms", json!({"status": {"counters": {"rooms": {"count": 0}}}})),
            ("list:seats", json!({"status": {"lists": {"seats": {"values": ["a"]}}}})),
            ("label:joined", json!({"metadata": {"labels": {"agones.dev/sdk-joined": ""}}})),
        ] {
            let overdue = |window, change: &Value| is_overdue(&server(window, signal, change), gates, now);
            assert!(overdue("59s", &json!({})), "{signal}");
            assert!(!overdue("60s", &json!({})), "{signal}");
            assert!(!overdue("59s", &given), "{signal}");
            assert!(!overdue("59s", &json!({"status": {"state": "Ready"}})), "{signal}");
        }
    }
}
