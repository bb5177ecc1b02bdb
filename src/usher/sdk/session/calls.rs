//! The calls about metadata, players, counters and lists. Each sees the game's own unstored changes, and one
//! that fails changes nothing.

use std::collections::HashSet;

use usher_api::{
    Counter, GameServer, Gate, List, MAX_LIST_CAPACITY, Players, append_missing, claim_window::Signal, keys,
    syntax,
};

use super::Session;
use crate::sdk::changes::{Changes, CounterChange, ListChange};

/// Kubernetes' limit, less room for the annotations that a change of state adds.
const MAX_ANNOTATIONS: usize = syntax::MAX_ANNOTATIONS_SIZE - 1024;
/// For labels, list values and player ids together: half of what etcd takes for a whole object by default.
const MAX_OTHER_TEXT: usize = 768 * 1024;

/// The texts are Agones', since games may match on them.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError {
    #[error("{0} not enabled")]
    GateOff(Gate),
    #[error("players are already at capacity")]
    NoRoomForPlayer,
    #[error("invalid argument. {0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("already exists. {0}")]
    AlreadyExists(String),
    #[error("out of range. {0}")]
    OutOfRange(String),
}

#[derive(Clone, Copy, Default)]
pub struct CounterUpdate {
    pub capacity: Option<i64>,
    pub count: Option<i64>,
    pub step: i64,
}

#[derive(Clone, Default)]
pub struct ListUpdate {
    pub capacity: Option<i64>,
    pub values: Option<Vec<String>>,
}

/// Validates a game's calls, and queues their changes in its session.
pub struct Editor<'a>(pub(super) &'a mut Session);

impl Editor<'_> {
    pub fn set_label(&mut self, key: &str, value: &str) -> Result<(), CallError> {
        self.0.signal(&Signal::Label(key.into()));
        let key = format!("{}{key}", keys::SDK_PREFIX);
        syntax::label_key(&key).map_err(|rule| invalid("Label key", &key, &rule))?;
        syntax::label_value(value).map_err(|rule| invalid("Label value", value, &rule))?;
        self.queue(Changes { labels: [(key, value.into())].into(), ..Changes::default() })
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) -> Result<(), CallError> {
        let key = format!("{}{key}", keys::SDK_PREFIX);
        syntax::annotation_key(&key).map_err(|rule| invalid("Annotation key", &key, &rule))?;
        self.queue(Changes { annotations: [(key, value.into())].into(), ..Changes::default() })
    }

    /// Returns whether the player is new.
    pub fn connect_player(&mut self, id: &str) -> Result<bool, CallError> {
        self.0.signal(&Signal::Player);
        let connected = self.add_player(id);
        self.0.counted(&Signal::Player, connected.as_ref().err());
        connected
    }

    fn add_player(&mut self, id: &str) -> Result<bool, CallError> {
        let Players { ids, capacity, .. } = self.0.players()?;
        if ids.iter().any(|known| known == id) {
            return Ok(false);
        }
        if ids.len() >= usize::try_from(*capacity).unwrap_or(0) {
            return Err(CallError::NoRoomForPlayer);
        }
        self.set_player_ids(ids.iter().cloned().chain([id.into()]).collect()).map(|()| true)
    }

    /// Returns whether the player was connected.
    pub fn disconnect_player(&mut self, id: &str) -> Result<bool, CallError> {
        let ids = &self.0.players()?.ids;
        let others: Vec<_> = ids.iter().filter(|known| *known != id).cloned().collect();
        if others.len() == ids.len() {
            return Ok(false);
        }
        self.set_player_ids(others)?;
        self.0.counted(&Signal::Player, None);
        Ok(true)
    }

    pub fn set_player_capacity(&mut self, capacity: i64) -> Result<(), CallError> {
        self.0.require(Gate::PlayerTracking)?;
        if capacity < 0 {
            return Err(bad_capacity("greater than or equal to 0", capacity));
        }
        (self.0.players.capacity, self.0.buffer.pending.player_capacity) = (capacity, Some(capacity));
        Ok(())
    }

    fn set_player_ids(&mut self, ids: Vec<String>) -> Result<(), CallError> {
        // A status without players has no capacity either, and would otherwise be given 0.
        let player_capacity =
            self.0.buffer.stored().status.players.is_none().then_some(self.0.players.capacity);
        self.queue(Changes { player_ids: Some(ids.clone()), player_capacity, ..Changes::default() })?;
        self.0.players.count = i64::try_from(ids.len()).unwrap_or(i64::MAX);
        self.0.players.ids = ids;
        Ok(())
    }

    pub fn update_counter(&mut self, name: &str, update: CounterUpdate) -> Result<Counter, CallError> {
        let signal = Signal::Counter(name.into());
        self.0.signal(&signal);
        let updated = self.change_counter(name, update);
        if update.count.is_some() || update.step != 0 {
            self.0.counted(&signal, updated.as_ref().err());
        } else {
            self.0.check_idle();
        }
        updated
    }

    fn change_counter(&mut self, name: &str, update: CounterUpdate) -> Result<Counter, CallError> {
        self.0.require(Gate::CountsAndLists)?;
        if let CounterUpdate { capacity: None, count: None, step: 0 } = update {
            return Err(CallError::Invalid("Give a count, a capacity or a countDiff other than 0".into()));
        }
        let mut counter = self.0.counter(name)?;
        match update.capacity {
            Some(capacity @ ..0) => return Err(bad_capacity("greater than or equal to 0", capacity)),
            Some(capacity) => counter.set_capacity(capacity),
            None => {}
        }
        if let Some(count) = update.count {
            set_count(&mut counter, count.into())?;
        }
        let stepped = i128::from(counter.count) + i128::from(update.step);
        set_count(&mut counter, stepped)?;

        let before = self.0.buffer.base().status.counters.remove(name).unwrap_or_default();
        self.0.buffer.pending.counters.insert(name.into(), CounterChange::between(before, counter));
        Ok(counter)
    }

    pub fn add_to_list(&mut self, name: &str, value: &str) -> Result<List, CallError> {
        let added = self.edit_list(name, |list| {
            if list.room() == 0 {
                return Err(no_room(list.capacity, list.values.len()));
            }
            let present = || {
                CallError::AlreadyExists(format!("Value: {} already in List: {}", start(value), start(name)))
            };
            list.add(value).then_some(()).ok_or_else(present)
        });
        self.0.counted(&Signal::List(name.into()), added.as_ref().err());
        added
    }

    pub fn remove_from_list(&mut self, name: &str, value: &str) -> Result<List, CallError> {
        let absent =
            || CallError::NotFound(format!("not found: value {} not in list {}", start(value), start(name)));
        let list = self.edit_list(name, |list| list.remove(value).then_some(()).ok_or_else(absent))?;
        self.0.counted(&Signal::List(name.into()), None);
        Ok(list)
    }

    /// A lower capacity drops the newest of the old values, but new values that do not fit are refused.
    pub fn update_list(&mut self, name: &str, update: &ListUpdate) -> Result<List, CallError> {
        if let Err(CallError::NotFound(_)) = self.0.list(name) {
            return Err(CallError::NotFound(format!("not found. {} List not found", start(name))));
        }
        let updated = self.edit_list(name, |list| {
            let capacity = update.capacity.unwrap_or(list.capacity);
            if update.capacity.is_some() && !(0..=MAX_LIST_CAPACITY).contains(&capacity) {
                return Err(bad_capacity(&format!("within range [0,{MAX_LIST_CAPACITY}]"), capacity));
            }
            if let Some(values) = &update.values {
                let wanted: HashSet<_> = values.iter().collect();
                list.values.retain(|value| wanted.contains(value));
                let survivors = list.count();
                append_missing(&mut list.values, values);
                if list.count() > survivors.max(capacity) {
                    return Err(no_room(capacity, list.values.len()));
                }
            }
            list.set_capacity(capacity);
            Ok(())
        });
        if update.values.is_some() {
            self.0.counted(&Signal::List(name.into()), updated.as_ref().err());
        } else {
            self.0.check_idle();
        }
        updated
    }

    fn edit_list(
        &mut self,
        name: &str,
        edit: impl FnOnce(&mut List) -> Result<(), CallError>,
    ) -> Result<List, CallError> {
        // Even a call that fails shows a player: the allocation may have put that one in the list already.
        self.0.signal(&Signal::List(name.into()));
        let mut list = self.0.list(name)?;
        edit(&mut list)?;
        let before = self.0.buffer.base().status.lists.remove(name).unwrap_or_default();
        let mut pending = self.0.buffer.pending.clone();
        pending.lists.insert(name.into(), ListChange::between(&before, &list));
        self.set_pending(pending).map(|()| list)
    }

    fn queue(&mut self, changes: Changes) -> Result<(), CallError> {
        self.set_pending(self.0.buffer.pending.clone().then(changes))
    }

    /// Refuses now, while the game is listening, what would make the object too large to store.
    fn set_pending(&mut self, pending: Changes) -> Result<(), CallError> {
        let (before, after) = (self.0.buffer.expected(), self.0.buffer.preview(&pending));
        let outgrows = |size: fn(&GameServer) -> usize, limit: usize| size(&after) > limit.max(size(&before));
        if outgrows(annotations_size, MAX_ANNOTATIONS) {
            let rule = format!("Annotations must total at most {MAX_ANNOTATIONS} bytes");
            return Err(CallError::Invalid(rule));
        }
        if outgrows(other_text_size, MAX_OTHER_TEXT) {
            let rule =
                format!("Labels, list values and player ids must total at most {MAX_OTHER_TEXT} bytes");
            return Err(CallError::OutOfRange(rule));
        }
        self.0.buffer.pending = pending;
        Ok(())
    }
}

fn annotations_size(server: &GameServer) -> usize {
    server.metadata.annotations.iter().flatten().map(|(key, value)| key.len() + value.len()).sum()
}

/// As JSON from Go, which spells some characters with six bytes. A label's key is stored twice.
fn other_text_size(server: &GameServer) -> usize {
    let labels = server.metadata.labels.iter().flatten().flat_map(|(key, value)| [key, key, value]);
    let values = server.status.lists.values().flat_map(|list| &list.values);
    let ids = server.status.players.iter().flat_map(|players| &players.ids);
    let stored = |byte: u8| if byte < b' ' || b"\"\\<>&".contains(&byte) { 6 } else { 1 };
    labels.chain(values).chain(ids).map(|text| 3 + text.bytes().map(stored).sum::<usize>()).sum()
}

/// An overfull counter may come down in steps.
fn set_count(counter: &mut Counter, count: i128) -> Result<(), CallError> {
    let (capacity, highest) = (counter.capacity, counter.capacity.max(counter.count));
    counter.count =
        i64::try_from(count).ok().filter(|count| (0..=highest).contains(count)).ok_or_else(|| {
            let rule = "Count must be within range [0,Capacity]";
            CallError::OutOfRange(format!("{rule}. Found Count: {count}, Capacity: {capacity}"))
        })?;
    Ok(())
}

fn bad_capacity(rule: &str, capacity: i64) -> CallError {
    CallError::OutOfRange(format!("Capacity must be {rule}. Found Capacity: {capacity}"))
}

fn no_room(capacity: i64, size: usize) -> CallError {
    CallError::OutOfRange(format!("No available capacity. Current Capacity: {capacity}, List Size: {size}"))
}

pub(super) fn missing(kind: &str, name: &str) -> CallError {
    CallError::NotFound(format!("{kind} not found: {}", start(name)))
}

fn invalid(what: &str, text: &str, rule: &str) -> CallError {
    CallError::Invalid(format!("{what} {:?}: {rule}", start(text)))
}

/// The start of the game's own text. A gRPC error travels in a header, where a long one would not arrive.
fn start(text: &str) -> &str {
    &text[..text.floor_char_boundary(100)]
}
