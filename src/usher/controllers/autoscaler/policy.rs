//! A policy, compiled for evaluation. Each entry of a chain has its own connections and its own Wasm instance.

use anyhow::{Context as _, Result, bail};
use bytes::Bytes;
use futures::future::BoxFuture;
use http::Method;
use tokio::task::spawn_blocking;
use usher_api::{
    BufferPolicy, BufferSize, CapacityPolicy, Gate, Gates, IntOrString, PriorityKind, ScalingPolicy,
    ScalingPolicyKind as Kind, Timetable, WasmPolicy,
};
use usher_kube::{clock, random};

use super::{
    inputs::{Inputs, Limits},
    remote::Remote,
    review,
    size::Size,
    wasm::{self, Plugin},
};
use crate::tls::InUse;

const MAX_REPLY_MIB: usize = 1;

/// Each entry's failure.
#[derive(Debug, thiserror::Error)]
#[error("no entry of the chain answered: {}", .0.join("; "))]
pub struct ChainError(Vec<String>);

#[derive(Debug, Default)]
pub struct Decision {
    /// `None` leaves the Fleet as it is.
    pub size: Option<Size>,
    /// `None` if a webhook or module answered.
    pub limits: Option<Limits>,
    /// Who answered, as `status.lastAppliedPolicy` shows it.
    pub policy: String,
    /// The entries of a chain that failed before this one, with their errors.
    pub skipped: Vec<String>,
}

pub struct Policy {
    name: String,
    rule: Rule,
}

enum Rule {
    Buffer(BufferPolicy, BufferSize),
    Capacity(PriorityKind, CapacityPolicy, BufferSize),
    Webhook(Box<Remote>),
    Wasm(Box<Module>),
    Schedule(Timetable, Box<Policy>),
    Chain(Vec<(String, Policy)>),
    /// Stored without admission's checks. It fails each time, and a chain moves past it.
    Unusable(String),
}

impl Policy {
    pub fn new(spec: &ScalingPolicy, gates: Gates) -> Self {
        let name = spec.kind.map(|kind| kind.to_string()).unwrap_or_default();
        Self { name, rule: Rule::new(spec, gates).unwrap_or_else(Rule::Unusable) }
    }

    /// Those of each endpoint that it may call.
    pub fn certificates(&self) -> Vec<InUse> {
        let of = |rule: &Rule| match rule {
            Rule::Webhook(remote) => Some(remote.certificates.clone()),
            Rule::Wasm(module) => Some(module.source.certificates.clone()),
            _ => None,
        };
        self.leaves().into_iter().filter_map(of).collect()
    }

    /// Whether usher works out every answer. A webhook or module may count on its interval, as one does that scales
    /// by a step for each call.
    pub fn is_built_in(&self) -> bool {
        !self.leaves().iter().any(|rule| matches!(rule, Rule::Webhook(_) | Rule::Wasm(_)))
    }

    /// The rules that give answers, through any schedules and chains.
    fn leaves(&self) -> Vec<&Rule> {
        match &self.rule {
            Rule::Schedule(_, inner) => inner.leaves(),
            Rule::Chain(entries) => entries.iter().flat_map(|(_, entry)| entry.leaves()).collect(),
            rule => vec![rule],
        }
    }

    /// `None` when no schedule is active.
    pub fn evaluate<'a>(&'a mut self, inputs: &'a Inputs<'a>) -> BoxFuture<'a, Result<Option<Decision>>> {
        Box::pin(async move {
            let fleet = inputs.fleet;
            let with_metadata = inputs.gates.enabled(Gate::FleetAutoscaleRequestMetaData);
            let review = || review::request(fleet, with_metadata, random::draw());
            let replied = |reply: &[u8]| {
                review::answer(reply)
                    .map(|size| (size.map(|replicas| Size::new(replicas.into(), None)), None))
            };
            let worked_out = |(size, limits)| (Some(size), Some(limits));
            let (size, limits) = match &mut self.rule {
                Rule::Buffer(policy, buffer) => worked_out(inputs.buffer(policy, *buffer)),
                Rule::Capacity(kind, policy, buffer) => worked_out(inputs.capacity(*kind, policy, *buffer)?),
                Rule::Webhook(_) | Rule::Wasm(_) if inputs.skips_remotes => return Ok(None),
                Rule::Webhook(remote) => {
                    replied(&remote.call(Method::POST, review().into(), MAX_REPLY_MIB).await?)?
                }
                Rule::Wasm(module) => replied(&module.call(review()).await?)?,
                Rule::Schedule(times, _) if !times.is_active(clock::now().as_second()) => return Ok(None),
                Rule::Schedule(_, inner) => match inner.evaluate(inputs).await? {
                    Some(answer) => (answer.size, answer.limits),
                    None => return Ok(None),
                },
                Rule::Chain(entries) => return evaluate_chain(entries, inputs).await,
                Rule::Unusable(reason) => bail!("{reason}"),
            };
            Ok(Some(Decision { size, limits, policy: self.name.clone(), skipped: vec![] }))
        })
    }
}

async fn evaluate_chain(entries: &mut [(String, Policy)], inputs: &Inputs<'_>) -> Result<Option<Decision>> {
    let mut skipped = vec![];
    for (id, entry) in entries {
        match entry.evaluate(inputs).await {
            Ok(Some(answer)) => {
                return Ok(Some(Decision {
                    policy: format!("Chain:{id}:{}", answer.policy),
                    skipped,
                    ..answer
                }));
            }
            Ok(None) => {}
            Err(error) => skipped.push(format!("{id}: {error}")),
        }
    }
    if skipped.is_empty() { Ok(None) } else { Err(ChainError(skipped).into()) }
}

impl Rule {
    fn new(spec: &ScalingPolicy, gates: Gates) -> Result<Self, String> {
        let kind = spec.kind.ok_or("the policy has no type")?;
        if let Some(gate) = kind.gate().filter(|gate| !gates.enabled(*gate)) {
            return Err(format!("a {kind} policy needs the feature gate {gate}"));
        }
        let missing = || format!("the {kind} policy has no settings");
        let spare = |size: &IntOrString| BufferSize::parse(size).map_err(|rule| format!("bufferSize {rule}"));
        let capacity = |kind, policy: Option<&CapacityPolicy>| {
            let policy = policy.ok_or_else(missing)?;
            spare(&policy.buffer_size).map(|spare| Self::Capacity(kind, policy.clone(), spare))
        };
        let remote = |endpoint: Option<_>| Remote::new(endpoint.ok_or_else(missing)?);
        Ok(match kind {
            Kind::Buffer => {
                let policy = spec.buffer.as_ref().ok_or_else(missing)?;
                Self::Buffer(policy.clone(), spare(&policy.buffer_size)?)
            }
            Kind::Counter => capacity(PriorityKind::Counter, spec.counter.as_ref())?,
            Kind::List => capacity(PriorityKind::List, spec.list.as_ref())?,
            Kind::Webhook => Self::Webhook(remote(spec.webhook.as_ref())?.into()),
            Kind::Wasm => {
                let policy = spec.wasm.as_ref().ok_or_else(missing)?;
                let source = remote(policy.from.url.as_ref())?;
                Self::Wasm(Module { source, policy: policy.clone(), plugin: None }.into())
            }
            Kind::Schedule => {
                let schedule = spec.schedule.as_ref().ok_or_else(missing)?;
                let times = schedule.timetable().map_err(|faults| {
                    faults.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
                })?;
                Self::Schedule(times, Policy::new(&schedule.policy, gates).into())
            }
            Kind::Chain if spec.chain.is_empty() => return Err(missing()),
            Kind::Chain => {
                let entries = spec.chain.iter().enumerate();
                Self::Chain(
                    entries.map(|(i, entry)| (entry.name(i), Policy::new(&entry.policy, gates))).collect(),
                )
            }
        })
    }
}

/// A Wasm module, fetched when it is first needed.
struct Module {
    source: Remote,
    policy: WasmPolicy,
    plugin: Option<Plugin>,
}

impl Module {
    async fn call(&mut self, input: Vec<u8>) -> Result<Vec<u8>> {
        const CRASHED: &str = "the Wasm interpreter crashed";
        let mut plugin = match self.plugin.take() {
            Some(plugin) => plugin,
            None => {
                let bytes = self.source.call(Method::GET, Bytes::new(), wasm::MAX_MODULE_MIB).await?;
                let policy = self.policy.clone();
                spawn_blocking(move || Plugin::load(&bytes, &policy, wasm::TIME_LIMIT))
                    .await
                    .context(CRASHED)??
            }
        };
        let (output, plugin) =
            spawn_blocking(move || (plugin.call(&input), plugin)).await.context(CRASHED)?;
        self.plugin = Some(plugin);
        Ok(output?)
    }
}
