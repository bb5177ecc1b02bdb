//! The Counter and List policies: how many servers keep enough room free.
//!
//! Totals are summed from the very servers that the plan iterates over, not read from the Fleet's status, which may be
//! a moment older. The bounds are applied last, and the maximum wins.

use usher_api::{BufferSize, CapacityPolicy};

use super::size::{Bound, Size};

/// One counter or list. Sums of these cannot overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub count: i128,
    pub capacity: i128,
}

impl Usage {
    /// An overfull server counts as full, since its excess uses no other server's room.
    pub fn new(count: i64, capacity: i64) -> Self {
        Self { count: count.min(capacity).into(), capacity: capacity.into() }
    }

    fn free(self) -> i128 {
        self.capacity - self.count
    }
}

/// A server of the Fleet that is not going away.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub usage: Usage,
    pub is_allocated: bool,
    /// Neither Allocated nor Reserved.
    pub is_removable: bool,
}

/// What demand asks for beside the policy. The policy's maximum still wins.
#[derive(Clone, Copy, Debug, Default)]
pub struct Floor {
    pub room: i128,
    pub servers: i128,
    /// Requests will wake the Fleet, so it need not keep a server.
    pub may_be_empty: bool,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a new server has no room in {0:?}, so adding servers cannot help")]
pub struct NoRoom(String);

/// The Fleet as it would be.
#[derive(Clone, Copy)]
struct Plan {
    replicas: i128,
    total: Usage,
}

impl Plan {
    fn plus(self, servers: i128, each: Usage) -> Self {
        let add = |total: i128, each: i128| total.saturating_add(servers.saturating_mul(each));
        let total = Usage {
            count: add(self.total.count, each.count),
            capacity: add(self.total.capacity, each.capacity),
        };
        Self { replicas: self.replicas + servers, total }
    }
}

/// `members` are in the order that a scale-down removes them, and `fresh` is what a new server brings.
pub fn for_capacity(
    policy: &CapacityPolicy,
    spare: BufferSize,
    fresh: Usage,
    members: &[Member],
    floor: Floor,
) -> Result<Size, NoRoom> {
    let (min, max) = (i128::from(policy.min_capacity), i128::from(policy.max_capacity));
    let spare = spare.beside(members.iter().filter(|m| m.is_allocated).map(|m| m.usage.count).sum());
    let spare = spare.max(floor.room);
    let mut plan =
        members.iter().fold(Plan { replicas: 0, total: Usage::default() }, |plan, m| plan.plus(1, m.usage));
    let mut removable = members.iter().filter(|m| m.is_removable).map(|m| m.usage).peekable();
    let mut limit = None;

    // Shed servers for as long as the buffer and the minimum allow.
    while plan.total.free() > spare && (floor.servers == 0 || plan.replicas > floor.servers) {
        let without = removable.peek().map(|next| plan.plus(-1, *next));
        if plan.total.capacity > min && without.is_none_or(|without| without.total.free() < spare) {
            break;
        }
        let Some(without) = without.filter(|without| without.total.capacity >= min) else {
            limit = Some(Bound::Minimum);
            break;
        };
        plan = without;
        removable.next();
    }

    // Add what the buffer and the minimum lack, as far as the maximum allows.
    let for_minimum = servers_for(min - plan.total.capacity, fresh.capacity);
    let for_buffer = servers_for(spare - plan.total.free(), fresh.free())
        .map(|for_room| for_room.max(floor.servers - plan.replicas));
    let fitting = (max - plan.total.capacity).max(0).checked_div(fresh.capacity).unwrap_or(i128::MAX).max(0);
    let wanted = match (for_minimum, for_buffer) {
        (Some(for_minimum), Some(for_buffer)) if for_buffer >= for_minimum => for_buffer,
        (Some(for_minimum @ 1..), _) => {
            limit = Some(Bound::Minimum);
            for_minimum
        }
        _ if plan.total.capacity > max => 0,
        _ => return Err(NoRoom(policy.key.clone())),
    };
    if wanted > fitting || plan.total.capacity > max {
        limit = Some(Bound::Maximum);
    }
    plan = plan.plus(wanted.min(fitting), fresh);

    while plan.total.capacity > max
        && let Some(next) = removable.next()
    {
        plan = plan.plus(-1, next);
    }
    // An empty Fleet could take no allocation, and so would never show a need to grow.
    Ok(Size::new(plan.replicas.max((!floor.may_be_empty).into()), limit))
}

/// How many servers, bringing `each`, make up for `lack`. `None` if no number does.
fn servers_for(lack: i128, each: i128) -> Option<i128> {
    if lack <= 0 { Some(0) } else { (each > 0).then(|| (lack + each - 1) / each) }
}

#[cfg(test)]
mod tests;
