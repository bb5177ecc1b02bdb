//! What a policy may look at, and the sizes that the built-in policies make of it.

use anyhow::{Context as _, Result};
use usher_api::{BufferPolicy, BufferSize, CapacityPolicy, Fleet, Gates, PriorityKind};

use super::{
    capacity::{Floor, Member, Usage, for_capacity},
    demand::Sizing,
    size::{Bound, Size, for_buffer},
};

pub struct Inputs<'a> {
    pub fleet: &'a Fleet,
    pub gates: Gates,
    /// As the cache has them. The Fleet's status may be a second older.
    pub allocated: i32,
    pub reserved: i32,
    /// The servers that would be Allocated if every waiting request had one. Zero if none waits.
    pub needed: i32,
    /// None while the policy's own buffer is all that applies.
    pub sizing: Option<&'a Sizing>,
    pub scales_to_zero: bool,
    /// Webhooks and modules are asked only at their own pace, and otherwise count as not applying.
    pub skips_remotes: bool,
    /// The Fleet's servers in scale-down order, with their use of one counter or list.
    pub members: &'a (dyn Fn(PriorityKind, &str) -> Vec<Member> + Sync),
}

impl Inputs<'_> {
    /// The servers that are in use, or are about to be.
    fn used(&self) -> i32 {
        self.allocated.max(self.needed).max(self.sizing.map_or(0, |sizing| sizing.stock.in_use as i32))
    }

    /// What the arrivals need, in servers.
    fn spare(&self) -> f64 {
        self.sizing.map_or(0.0, |sizing| sizing.stock.spare)
    }

    fn is_idle(&self) -> bool {
        self.scales_to_zero && self.used() == 0 && self.reserved == 0 && self.spare() == 0.0
    }

    pub fn buffer(&self, policy: &BufferPolicy, buffer: BufferSize) -> (Size, Limits) {
        let buffer = buffer.beside(self.used().into()) as i64;
        let for_arrivals = self.sizing.map_or(0, |_| self.spare().ceil() as i64 + i64::from(self.reserved));
        let spare = if self.is_idle() { 0 } else { buffer.max(for_arrivals) };
        let limits = Limits { buffer: buffer as f64, max_replicas: policy.max_replicas };
        (for_buffer(policy, BufferSize::Fixed(spare), self.used()), limits)
    }

    pub fn capacity(
        &self,
        kind: PriorityKind,
        policy: &CapacityPolicy,
        buffer: BufferSize,
    ) -> Result<(Size, Limits)> {
        let (fresh, members) =
            (fresh_usage(self.fleet, kind, &policy.key)?, (self.members)(kind, &policy.key));
        let room = (fresh.capacity - fresh.count).max(1) as f64;
        // The room on a server in use is no good to a request that needs one to itself.
        let whole = self.sizing.filter(|sizing| sizing.is_exclusive).map_or(0.0, |_| self.spare().ceil());
        let floor = Floor {
            room: (self.spare() * room).ceil() as i128,
            servers: if self.used() > self.allocated || whole > 0.0 {
                whole as i128 + i128::from(self.used())
            } else {
                0
            },
            may_be_empty: self.is_idle(),
        };
        let spare = if self.is_idle() { BufferSize::Fixed(0) } else { buffer };
        let size = for_capacity(policy, spare, fresh, &members, floor)?;
        let fitting = i128::from(policy.max_capacity) / fresh.capacity.max(1);
        let fitting = if size.limit == Some(Bound::Maximum) { 0 } else { Size::new(fitting, None).replicas };
        let buffer = buffer.beside(members.iter().filter(|m| m.is_allocated).map(|m| m.usage.count).sum());
        Ok((size, Limits { buffer: buffer as f64 / room, max_replicas: size.replicas.max(fitting) }))
    }
}

/// Those of a policy that demand can grow, in servers.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub buffer: f64,
    pub max_replicas: i32,
}

fn fresh_usage(fleet: &Fleet, kind: PriorityKind, key: &str) -> Result<Usage> {
    let template = &fleet.spec.template.spec;
    let usage = match kind {
        PriorityKind::Counter => template.counters.get(key).map(|c| Usage::new(c.count, c.capacity)),
        PriorityKind::List => template.lists.get(key).map(|list| Usage::new(list.count(), list.capacity)),
    };
    usage.with_context(|| format!("the Fleet's template has no {kind:?} named {key:?}"))
}
