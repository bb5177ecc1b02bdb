//! The FleetAutoscaler controller: evaluates each policy on its interval, and sets its Fleet's size.
//!
//! Of a Fleet's spec it writes only `replicas`. Which servers go is the sets' decision, and they spare those in use.

mod capacity;
mod demand;
mod inputs;
mod manifest;
mod policy;
mod reconciler;
pub(super) mod remote;
pub(super) mod review;
mod size;
mod state;
pub(super) mod wasm;
mod window;

use std::{collections::BTreeMap, convert::Infallible, num::NonZeroUsize, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use usher_kube::ObjectKey;

pub use self::demand::{Sizing, stored_growth};
use self::{reconciler::Reconciler, state::ScalerState};
use super::{context::Context, requeue::Requeue};
use crate::tls::{Expiry, InUse};

/// Reconciles mostly wait on webhooks, and there must be enough that dead ones cannot hold up the rest.
const WORKERS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

/// What the leader keeps of each autoscaler between reconciles.
#[derive(Default)]
pub struct Autoscalers(Mutex<BTreeMap<ObjectKey, Entry>>);

#[derive(Default)]
struct Entry {
    /// `None` while a reconcile has taken it.
    state: Option<Box<ScalerState>>,
    /// Those of the policy's endpoints, as of the last reconcile.
    certificates: Vec<InUse>,
}

impl Autoscalers {
    pub fn expiries(&self) -> Vec<(ObjectKey, Vec<Expiry>)> {
        let of = |entry: &Entry| entry.certificates.iter().flat_map(InUse::expiries).collect::<Vec<_>>();
        self.0.lock().iter().map(|(key, entry)| (key.clone(), of(entry))).collect()
    }
}

/// Scales Fleets until `stop`. Only the leader may call it.
pub async fn run(ctx: &Arc<Context>, stop: &CancellationToken) {
    // Another leader may have acted since this process last led.
    ctx.autoscalers.0.lock().clear();
    // A reconcile can be dropped at any point, and a slow webhook must not delay a handover.
    let reconcile = |key| {
        let reconcile = stop.clone().run_until_cancelled_owned(reconcile(ctx.clone(), key));
        async { Ok::<_, Infallible>(reconcile.await.flatten()) }
    };
    let seed = || ctx.cache.lock().autoscalers.objects.keys();
    ctx.cache.autoscaler_queue.run(WORKERS, stop, seed, reconcile).await;
    ctx.cache.lock().drop_holds();
}

async fn reconcile(ctx: Arc<Context>, key: ObjectKey) -> Requeue {
    let entries = &ctx.autoscalers.0;
    let Some(object) = ctx.cache.lock().autoscalers.objects.get(&key).cloned() else {
        entries.lock().remove(&key);
        return None;
    };
    let state = entries.lock().entry(key.clone()).or_default().state.take();
    let mut state = ScalerState::for_object(state, &object, ctx.settings.gates);
    entries.lock().get_mut(&key)?.certificates = state.policy.certificates();
    let requeue = Reconciler { ctx: &ctx, object: &object, state: &mut state }.run().await;
    entries.lock().get_mut(&key)?.state = Some(state);
    Some(requeue)
}
