//! One look at one autoscaler: whether it is due, what its policy says, and the writes that follow.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Autoscalers,
    capacity::{Member, Usage},
    demand::Waiting,
    policy::{Answer, Facts, Policy, PolicyError},
    size::Bound,
    window::Window,
};
use crate::{
    ambient,
    cluster::{ApiError, ObjectKey, ObjectPath, Subject},
    config::Gates,
    controllers::{cache::Kind as _, records::Server},
    resources::{Fleet, FleetAutoscaler, FleetAutoscalerStatus as Status, PriorityKind, State},
};

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// What one pass leaves for the next.
pub struct Memory {
    /// The autoscaler's UID and generation.
    version: (Option<String>, Option<i64>),
    pub policy: Policy,
    due: Instant,
    failures: u32,
    /// The Fleet when it was last considered.
    seen: Option<Seen>,
    /// The demand that was last counted, and how many servers were then Allocated or waited for.
    needed: Option<(Waiting, i32)>,
    /// `None` until the first answer.
    window: Option<Window>,
    /// The Fleet as our last write left it, which the cache may not show yet.
    resized: Option<Resized>,
    /// What is stored, likewise.
    status: Status,
    /// Whether to write the status even if it seems unchanged.
    status_in_doubt: bool,
}

#[derive(Deserialize)]
struct Resized {
    metadata: Version,
    #[serde(skip)]
    replicas: i32,
}

#[derive(Deserialize)]
struct Version {
    uid: String,
    generation: Option<i64>,
}

struct Seen {
    uid: String,
    /// Each of the numbers that an allocation can raise.
    demand: Vec<i64>,
}

impl Seen {
    fn of(fleet: &Fleet) -> Self {
        let status = &fleet.status;
        let totals =
            status.counters.values().chain(status.lists.values()).map(|totals| totals.allocated_count);
        let demand = [status.allocated_replicas.into()].into_iter().chain(totals).collect();
        Self { uid: fleet.uid().to_owned(), demand }
    }

    fn has_risen_from(&self, before: &Self) -> bool {
        self.demand.len() != before.demand.len()
            || self.demand.iter().zip(&before.demand).any(|(now, before)| now > before)
    }
}

impl Memory {
    /// A changed spec starts afresh and is due at once. It is deliberate, so no window holds it back.
    pub fn for_object(earlier: Option<Box<Self>>, object: &FleetAutoscaler, gates: Gates) -> Box<Self> {
        let version = (object.metadata.uid.clone(), object.metadata.generation);
        let earlier = match earlier.filter(|earlier| earlier.version.0 == version.0) {
            Some(earlier) if earlier.version == version => return earlier,
            earlier => earlier,
        };
        let mut fresh = Self {
            version,
            policy: Policy::new(&object.spec.policy, gates),
            due: Instant::now(),
            failures: 0,
            seen: None,
            needed: None,
            window: None,
            resized: None,
            status: object.status.clone(),
            // No status at all reads as "unable", which should be spelled out.
            status_in_doubt: object.status == Status::default(),
        };
        if let Some(earlier) = earlier {
            let Self { resized, status, status_in_doubt, .. } = *earlier;
            fresh = Self { window: Some(Window::default()), resized, status, status_in_doubt, ..fresh };
        }
        Box::new(fresh)
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Write(#[from] ApiError),
}

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Interval,
    /// Between intervals a Fleet may only grow.
    Allocation,
}

pub struct Pass<'a> {
    pub autoscalers: &'a Autoscalers,
    pub object: &'a FleetAutoscaler,
    pub memory: &'a mut Memory,
}

impl Pass<'_> {
    /// Returns how long it is until the next evaluation.
    pub async fn run(mut self) -> Duration {
        let fleet = self.fleet();
        let is_needed_more = fleet.as_deref().is_some_and(|fleet| self.count_demand(fleet));
        if let Some(occasion) =
            self.occasion(fleet.as_deref()).or(is_needed_more.then_some(Occasion::Allocation))
        {
            let outcome = self.evaluate(fleet.as_deref(), occasion).await;
            let (memory, interval) = (&mut *self.memory, self.object.interval());
            match outcome {
                Ok(()) if occasion == Occasion::Allocation => {}
                Ok(()) => (memory.failures, memory.due) = (0, Instant::now() + interval),
                Err(error) => {
                    let autoscaler = ObjectKey::of(self.object);
                    tracing::warn!(%autoscaler, %error, "cannot autoscale, and will try again");
                    let pause = FIRST_RETRY.saturating_mul(2u32.saturating_pow(memory.failures));
                    memory.failures = memory.failures.saturating_add(1);
                    memory.due = Instant::now() + pause.min(LONGEST_RETRY).min(interval);
                }
            }
        }
        self.memory.due.saturating_duration_since(Instant::now())
    }

    /// Returns whether the Fleet should grow now, for requests that wait.
    ///
    /// A request that is served shows as Allocated before its gateway takes it off the demand. The two are therefore
    /// added only when the demand is fresh, or each would count twice.
    fn count_demand(&mut self, fleet: &Fleet) -> bool {
        let (before, memory) = (self.needed(), &mut *self.memory);
        let waiting = self.autoscalers.demands.for_fleet(fleet).filter(|_| memory.policy.has_buffer());
        if waiting != memory.needed.map(|(counted, _)| counted) {
            let allocated = || {
                let world = self.autoscalers.cache.lock();
                let all = world.sets.owned_by(fleet.uid()).flat_map(|set| world.members(set));
                all.filter(|server| server.state == State::Allocated && !server.is_leaving()).count()
            };
            let total = |waiting: Waiting| i32::try_from(i128::from(waiting.servers) + allocated() as i128);
            memory.needed = waiting.map(|waiting| (waiting, total(waiting).unwrap_or(i32::MAX)));
        }
        self.needed() > before && self.memory.failures == 0
    }

    fn needed(&self) -> i32 {
        self.memory.needed.map_or(0, |(_, needed)| needed)
    }

    fn occasion(&mut self, fleet: Option<&Fleet>) -> Option<Occasion> {
        let (memory, now) = (&mut *self.memory, fleet.map(Seen::of));
        let is_due = Instant::now() >= memory.due;
        let occasion = match (&memory.seen, &now) {
            (Some(before), Some(now)) if before.uid == now.uid && !is_due => {
                if self.object.scales_on_allocation() != Ok(true) || memory.failures > 0 {
                    return None;
                }
                now.has_risen_from(before).then_some(Occasion::Allocation)
            }
            // A Fleet that has just appeared need not wait.
            _ => (is_due || now.is_some()).then_some(Occasion::Interval),
        };
        memory.seen = now;
        occasion
    }

    async fn evaluate(&mut self, fleet: Option<&Fleet>, occasion: Occasion) -> Result<(), Failure> {
        let Some(fleet) = fleet else {
            self.warn(
                "FailedGetFleet",
                &format!("there is no Fleet {} in this namespace", self.object.spec.fleet_name),
            );
            return Ok(self.report_unable().await?);
        };
        if fleet.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let autoscalers = self.autoscalers;
        let members = |kind, key: &str| members(autoscalers, fleet, kind, key);
        let (needed, scales_to_zero) = (self.needed(), self.object.scales_to_zero() == Ok(true));
        let facts = Facts { fleet, gates: autoscalers.gates, needed, scales_to_zero, members: &members };
        match self.memory.policy.ask(&facts).await {
            Ok(answer) => Ok(self.apply(fleet, answer, occasion).await?),
            Err(error) => {
                // Agones' tools match the start of this message.
                let name = ObjectKey::of(self.object).name;
                let message =
                    format!("Error calculating desired fleet size on FleetAutoscaler {name}: {error}");
                self.warn("FleetAutoscaler", &message);
                if let PolicyError::Chain(_) = error {
                    self.warn("ChainPolicy", &error.to_string());
                }
                self.report_unable().await?;
                Err(error.into())
            }
        }
    }

    async fn apply(
        &mut self,
        asked: &Fleet,
        answer: Option<Answer>,
        occasion: Occasion,
    ) -> Result<(), ApiError> {
        // A webhook may have taken seconds.
        let Some(fleet) = self.fleet().filter(|fleet| fleet.metadata.uid == asked.metadata.uid) else {
            return Ok(());
        };
        let current = self.replicas_of(&fleet);
        let Answer { size, policy, passed_over } = answer.unwrap_or_default();
        let (wanted, limit) = size.map_or((current, None), |size| (size.replicas, size.limit));
        if occasion == Occasion::Allocation && wanted <= current {
            return Ok(());
        }
        // A maximum is a promise about cost, so nothing holds a Fleet above it.
        let hold = self.object.scale_down_window().ok().filter(|_| limit != Some(Bound::Maximum));
        let window = self.memory.window.get_or_insert_with(|| Window::starting_at(current));
        let desired = window.settle(wanted, current, hold.unwrap_or_default(), Instant::now().into_std());

        let previous = self.memory.status.clone();
        if desired != current {
            self.resize(&fleet, current, desired).await?;
        }
        let status = Status {
            current_replicas: fleet.status.replicas,
            desired_replicas: desired,
            last_scale_time: if desired == current {
                previous.last_scale_time
            } else {
                Some(Time(ambient::now()))
            },
            able_to_scale: true,
            scaling_limited: limit.is_some(),
            last_applied_policy: policy,
        };
        if status.last_applied_policy != previous.last_applied_policy
            && status.last_applied_policy.contains(':')
        {
            let failures: String =
                passed_over.iter().map(|failure| format!("; passed over {failure}")).collect();
            self.note("ChainPolicy", &format!("{} now applies{failures}", status.last_applied_policy));
        }
        if let Some(limit) = limit.filter(|_| status != self.memory.status) {
            let bound = if limit == Bound::Maximum { "maximum" } else { "minimum" };
            self.warn(
                "ScalingLimited",
                &format!("the policy's {bound} limits the Fleet to {wanted} replicas"),
            );
        }
        self.report(status).await
    }

    /// Not conditional on `resourceVersion`: a busy Fleet's status changes too often for that to succeed.
    async fn resize(&mut self, fleet: &Fleet, from: i32, to: i32) -> Result<(), ApiError> {
        let key = ObjectKey::of(fleet);
        let patch = json!({"metadata": {"uid": fleet.metadata.uid}, "spec": {"replicas": to}});
        let resized: Resized =
            (self.autoscalers.cluster.merge_patch(&ObjectPath::of::<Fleet>(&key), &patch).await)
                .inspect_err(|error| {
                    self.warn("AutoScalingFleetError", &format!("cannot scale Fleet {}: {error}", key.name));
                })?;
        self.memory.resized = Some(Resized { replicas: to, ..resized });
        self.note("AutoScalingFleet", &format!("Scaling fleet {} from {from} to {to}", key.name));
        tracing::info!(fleet = %key, from, to, "autoscaled");
        Ok(())
    }

    async fn report_unable(&mut self) -> Result<(), ApiError> {
        self.report(Status {
            last_scale_time: self.memory.status.last_scale_time.clone(),
            ..Status::default()
        })
        .await
    }

    async fn report(&mut self, status: Status) -> Result<(), ApiError> {
        if status == self.memory.status && !self.memory.status_in_doubt {
            return Ok(());
        }
        let path = ObjectPath::of::<FleetAutoscaler>(&ObjectKey::of(self.object)).subresource("status");
        let patch = json!({"metadata": {"uid": self.object.metadata.uid}, "status": status});
        let written = self.autoscalers.cluster.merge_patch::<IgnoredAny>(&path, &patch).await;
        (self.memory.status, self.memory.status_in_doubt) = (status, written.is_err());
        written.map(drop)
    }

    fn fleet(&self) -> Option<Arc<Fleet>> {
        let key =
            ObjectKey { name: self.object.spec.fleet_name.as_str().into(), ..ObjectKey::of(self.object) };
        self.autoscalers.cache.lock().fleets.get(&key).cloned()
    }

    fn replicas_of(&self, cached: &Fleet) -> i32 {
        let is_newer =
            |ours: &Version| ours.uid == cached.uid() && ours.generation > cached.metadata.generation;
        self.memory
            .resized
            .as_ref()
            .filter(|ours| is_newer(&ours.metadata))
            .map_or(cached.spec.replicas, |ours| ours.replicas)
    }

    fn note(&self, reason: &str, message: &str) {
        self.autoscalers.events.normal(Subject::of(self.object), reason, message);
    }

    fn warn(&self, reason: &str, message: &str) {
        self.autoscalers.events.warning(Subject::of(self.object), reason, message);
    }
}

/// The servers that `fleet` counts: those that a scale-down could remove, in its order, and then those in use.
fn members(autoscalers: &Autoscalers, fleet: &Fleet, kind: PriorityKind, key: &str) -> Vec<Member> {
    let member = |server: &Arc<Server>| Member {
        usage: server
            .tally(kind, key)
            .map(|tally| Usage::new(tally.count, tally.capacity))
            .unwrap_or_default(),
        is_allocated: server.state == State::Allocated,
        is_removable: !server.state.is_in_use(),
    };
    let world = autoscalers.cache.lock();
    let all = world.sets.owned_by(fleet.uid()).flat_map(|set| world.members(set));
    let in_use = all.filter(|server| server.state.is_in_use() && !server.is_leaving());
    world.removable(fleet).iter().map(member).chain(in_use.map(member)).collect()
}
