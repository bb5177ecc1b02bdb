//! What a caller asks for.

pub mod actions;
#[doc(hidden)]
mod key;
mod selector;
#[doc(hidden)]
mod selector_key;
#[doc(hidden)]
mod validation;

use std::{collections::BTreeMap, mem, sync::Arc};

use serde::{Deserialize, Serialize};
use usher_api::{
    Cause, Metadata, Priority, Scheduling, Violation, go_json,
    receipt::{Digest, eviction},
};

pub use self::{
    actions::{CounterAction, ListAction, Step},
    key::{Attempt, Key},
    selector::{
        CounterSelector, Expression, LabelSelector, ListSelector, Operator, PlayerSelector, Selectable,
        Selector, WantedState,
    },
    selector_key::{MAX_BYTES_OF_SELECTOR_KEYS, SelectorKey, demand_of},
    validation::describe_violations,
};
use super::cache::Server;

go_json! {
    /// Which server to take and what to change on it. The default takes any Ready server.
    ///
    /// Its serde form is the `spec` of a GameServerAllocation.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    #[non_exhaustive]
    pub struct Request {
        /// Alternatives, best first. The first that any server matches decides.
        pub selectors: Vec<Selector> [omitempty],
        /// The older form of `selectors`, used only when that is empty: these are tried before `required`.
        pub preferred: Vec<Selector> [omitempty],
        /// The last alternative of the older form.
        pub required: Selector [omitempty],
        /// How the servers that match are ranked.
        pub scheduling: Scheduling [enum],
        /// Further ranking by the room in counters and lists, the weightiest first.
        pub priorities: Vec<Priority> [omitempty],
        /// Set on the server in the same write that allocates it.
        pub metadata: Metadata [omitempty],
        /// Changes to its counters, by name.
        pub counters: BTreeMap<String, CounterAction> [omitempty],
        /// Changes to its lists, by name.
        pub lists: BTreeMap<String, ListAction> [omitempty],
    }
}

impl Request {
    /// A request for a server that matches the first of `selectors` that any does.
    pub fn new(selectors: impl IntoIterator<Item = Selector>) -> Self {
        Self { selectors: selectors.into_iter().collect(), ..Self::default() }
    }

    /// Narrows every selector to servers on which the actions fit, so that none is clamped or skipped.
    ///
    /// An action that sets a capacity only needs its counter or list to exist. A list must have room for
    /// the additions before the deletions, since it may not hold what is to be deleted.
    #[must_use]
    pub fn where_actions_fit(mut self) -> Self {
        for selector in self.selectors.iter_mut().chain(&mut self.preferred).chain([&mut self.required]) {
            for (name, action) in &self.counters {
                let bounds = selector.counters.entry(name.clone()).or_default();
                match action.step() {
                    _ if action.capacity.is_some() => {}
                    up @ 1.. => bounds.min_available = bounds.min_available.max(up),
                    down => bounds.min_count = bounds.min_count.max(down.saturating_neg()),
                }
            }
            for (name, action) in &self.lists {
                let bounds = selector.lists.entry(name.clone()).or_default();
                if action.capacity.is_none() {
                    bounds.min_available = bounds.min_available.max(action.additions());
                }
            }
        }
        self
    }

    #[doc(hidden)]
    pub fn uses_counts_or_lists(&self) -> bool {
        self.has_actions() || self.selectors.iter().any(Selector::tests_counts_or_lists)
    }

    fn has_actions(&self) -> bool {
        !(self.counters.is_empty() && self.lists.is_empty())
    }

    #[doc(hidden)]
    pub fn without_counts_and_lists(mut self) -> Self {
        (self.priorities, self.counters, self.lists) = Default::default();
        for selector in self.selectors.iter_mut().chain(&mut self.preferred).chain([&mut self.required]) {
            (selector.counters, selector.lists) = Default::default();
        }
        self
    }

    /// [`Self::validate`], for a request that takes only a server on which its actions apply in full.
    #[doc(hidden)]
    pub fn validate_to_fit(self) -> Result<ValidRequest, Vec<Violation>> {
        // Narrowing costs selectors times actions, so their limits come first.
        let request = Request::clone(&*self.validate()?);
        validation::check_fit(&request)?;
        let capacities = request.counters.values().map(|action| action.capacity);
        let must_fit_new_capacity =
            capacities.chain(request.lists.values().map(|action| action.capacity)).any(|c| c.is_some());
        Ok(ValidRequest { must_fit_new_capacity, ..request.where_actions_fit().validate()? })
    }

    /// Reports every violation, or else settles which selectors count.
    #[doc(hidden)]
    pub fn validate(mut self) -> Result<ValidRequest, Vec<Violation>> {
        let violations = validation::check_request(&self);
        if !violations.is_empty() {
            return Err(violations);
        }
        let (preferred, required) = (mem::take(&mut self.preferred), mem::take(&mut self.required));
        if self.selectors.is_empty() {
            self.selectors = preferred.into_iter().chain([required]).collect();
        }
        // A forward spells "no maximum" as the largest number, and must still be the same request.
        for selector in
            self.selectors.iter_mut().filter(|selector| selector.players.max_available == i64::MAX)
        {
            selector.players.max_available = 0;
        }
        Ok(ValidRequest { request: Arc::new(self), must_fit_new_capacity: false })
    }
}

/// A request that has passed validation. It has at least one selector, and none in the older form.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Deref)]
#[doc(hidden)]
pub struct ValidRequest {
    #[deref(forward)]
    request: Arc<Request>,
    /// No selector can say whether an action fits the capacity that it sets, so that is tried on each server.
    must_fit_new_capacity: bool,
}

#[doc(hidden)]
impl ValidRequest {
    /// Receipts store this, so a request must keep its digest in every release: a new field is left out of
    /// the serde form when it is unset.
    pub fn digest(&self) -> Digest {
        Digest::of(&[b"request", &serde_json::to_vec(&*self.request).unwrap_or_default()])
    }

    pub fn must_fit_new_capacity(&self) -> bool {
        self.must_fit_new_capacity
    }

    /// The conditions on a server that its selectors do not hold.
    pub(super) fn actions_fit(&self, server: &Server) -> bool {
        !actions::is_barred_by_overfill(self, server)
            && !actions::is_barred_by_termination(self, server)
            && (!self.must_fit_new_capacity || actions::apply_in_full(self, server))
    }

    /// `part` has the same selectors, and nothing that this lacks.
    pub(super) fn reduced_to(&self, part: Request) -> Self {
        Self { request: Arc::new(part), ..*self }
    }

    /// Whether it would join a server that is in use.
    pub fn shares(&self) -> bool {
        self.selectors.iter().any(|selector| selector.game_server_state == WantedState::Allocated)
    }

    /// Whether `selector` looks for one match that is under way: by a player in it, or by a label that this request
    /// would give to a new one.
    pub(crate) fn names_a_match(&self, selector: &Selector) -> bool {
        let is_given = |(key, value)| self.metadata.labels.get(key) == Some(value);
        selector.game_server_state == WantedState::Allocated
            && (selector.names_a_member() || selector.match_labels.iter().any(is_given))
    }

    /// Fails if no server could hold its receipt, which lists the values that it adds and deletes.
    pub fn check_receipt_size(&self) -> Result<(), Violation> {
        if eviction::can_hold(&actions::largest_effect(self)) {
            return Ok(());
        }
        let rule = format!(
            "must have at most {} KiB of values in a request that leaves a receipt",
            eviction::MAX_EFFECT >> 10
        );
        Err(Violation::new("spec.lists", Cause::Invalid, rule))
    }

    /// Whether both can go out in one write. A game must see each distinct metadata patch by itself.
    pub fn can_share_a_write(&self, other: &Self) -> bool {
        self.has_actions() && other.has_actions() && self.metadata == other.metadata
    }
}
