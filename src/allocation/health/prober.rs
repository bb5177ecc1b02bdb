//! Finds out whether the API server takes writes, while none of the callers' is being answered.
//!
//! A probe is a write that changes nothing, to some other server. If it is answered, the fault lies with the objects
//! whose writes are waiting, and the cluster stays in use. It also ends an outage without any caller's waiting.

use std::time::Duration;

use futures::{StreamExt as _, stream::FuturesUnordered};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};
use usher_api::GameServer;
use usher_kube::{ApiError, ObjectPath, random};

use crate::context::{API_TIMEOUT, Context};

/// Probes begin after this long without an answer, and follow each other at this interval.
const INTERVAL: Duration = Duration::from_millis(500);
/// They overlap, since one may meet a slow object too.
const MAX_PROBES: usize = 8;

pub async fn run(context: &Context) {
    let (mut probes, mut due, mut was_hung) = (FuturesUnordered::new(), Instant::now(), false);
    loop {
        tokio::select! {
            biased;
            Some(()) = probes.next() => continue,
            () = sleep_until(due) => due = Instant::now() + INTERVAL,
        }
        let (is_hung, unanswered_for) = {
            let gate = context.gate.lock();
            (gate.is_hung(), gate.unanswered_for(Instant::now()))
        };
        match (std::mem::replace(&mut was_hung, is_hung), is_hung) {
            (false, true) => {
                warn!("the API server is not answering writes; refusing to allocate here until it does");
            }
            (true, false) => info!("the API server is answering writes again"),
            _ => {}
        }
        if unanswered_for >= INTERVAL && probes.len() < MAX_PROBES {
            probes.push(probe(context));
        }
    }
}

async fn probe(context: &Context) {
    let (draw, sent) = (random::draw::<u32>().into(), Instant::now());
    // With no server left, no write can be waiting for long.
    let mut error = None;
    if let Some(server) = context.read(|cache| cache.any_server(draw)) {
        let nothing = json!({ "metadata": { "resourceVersion": server.version.to_string() } });
        let permit =
            context.cluster.permit().await.within(API_TIMEOUT).metadata_only().failing_if_throttled();
        error = permit
            .merge_patch::<IgnoredAny>(&ObjectPath::of::<GameServer>(server.key()), &nothing)
            .await
            .err();
    }
    if error != Some(ApiError::TimedOut) {
        context.gate.lock().note(error.as_ref(), sent, Instant::now());
        context.excuse_slow_writes();
    }
}
