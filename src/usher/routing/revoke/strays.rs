//! Recording suspected strays as Events, which `usher strays` reads.
//!
//! They come in thousands when a region fails, and the API server may be in trouble too. So they do not share the
//! queue of other Events, which sheds: one Event names many attempts, and is sent until it is stored.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;
use usher_api::receipt::Digest;
use usher_kube::{ApiError, Backoff, Events, Subject, Tasks};

use crate::routing::{ATTEMPT_LABEL, ATTEMPTS_ANNOTATION, SUSPECTED_STRAY};

const ATTEMPTS_PER_EVENT: usize = 500;
/// Of Events that wait. Attempts beyond that are only in the log.
const MAX_BATCHES: usize = 2000;
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));

/// What the attempts of one Event have in common.
#[derive(Clone, PartialEq, Eq)]
pub struct Incident {
    pub policy: Subject,
    pub cluster: Arc<str>,
    pub namespace: String,
    pub reason: &'static str,
}

#[derive(Default)]
struct Backlog {
    batches: VecDeque<(Incident, Vec<Digest>)>,
    is_sending: bool,
}

impl Backlog {
    /// Returns whether there was room.
    fn add(&mut self, incident: &Incident, attempt: Digest) -> bool {
        let has_room = self.batches.len() < MAX_BATCHES;
        let mut batches = self.batches.iter_mut().rev();
        match batches.find(|(other, attempts)| attempts.len() < ATTEMPTS_PER_EVENT && other == incident) {
            Some((_, attempts)) => attempts.push(attempt),
            None if has_room => self.batches.push_back((incident.clone(), vec![attempt])),
            None => return false,
        }
        true
    }
}

pub struct StrayRecorder {
    backlog: watch::Sender<Backlog>,
    _task: AbortOnDropHandle<()>,
}

impl StrayRecorder {
    pub fn start(events: Events, supervisor: &Tasks) -> Self {
        let backlog = watch::Sender::default();
        Self { _task: supervisor.spawn("stray recorder", send_all(events, backlog.clone())), backlog }
    }

    pub fn record(&self, incident: &Incident, attempt: Digest) {
        if !self.backlog.send_if_modified(|backlog| backlog.add(incident, attempt)) {
            warn!(%attempt, "too many Events are waiting, so this attempt is only in the log");
        }
    }

    /// Waits until every Event is stored.
    pub async fn flush(&self) {
        let _ = self
            .backlog
            .subscribe()
            .wait_for(|backlog| backlog.batches.is_empty() && !backlog.is_sending)
            .await;
    }
}

async fn send_all(events: Events, backlog: watch::Sender<Backlog>) {
    let (mut changes, mut failures) = (backlog.subscribe(), 0_u32);
    while changes.wait_for(|backlog| !backlog.batches.is_empty()).await.is_ok() {
        let mut next = None;
        backlog.send_modify(|backlog| (next, backlog.is_sending) = (backlog.batches.pop_front(), true));
        let Some((incident, attempts)) = next else { continue };
        let unsent = match send(&events, &incident, &attempts).await {
            Ok(()) => None,
            Err(error @ (ApiError::NotFound(_) | ApiError::Refused { code: 400 | 402..500, .. })) => {
                warn!(%error, attempts = attempts.len(), "cannot record an Event, so its attempts are only in the log");
                None
            }
            Err(_) => Some((incident, attempts)),
        };
        failures = if unsent.is_some() { failures.saturating_add(1) } else { 0 };
        backlog.send_modify(|backlog| {
            backlog.is_sending = false;
            backlog.batches.extend(unsent);
        });
        if let Some(retries) = failures.checked_sub(1) {
            sleep(RETRY.jittered(retries)).await;
        }
    }
}

async fn send(events: &Events, incident: &Incident, attempts: &[Digest]) -> Result<(), ApiError> {
    let Incident { policy, cluster, namespace, reason } = incident;
    let attempts: Vec<_> = attempts.iter().map(ToString::to_string).collect();
    let named = match &attempts[..] {
        [first, others @ ..] if !others.is_empty() => {
            format!("{first}, and each of {} more attempts,", others.len())
        }
        _ => attempts.concat(),
    };
    let message = format!(
        "{ATTEMPT_LABEL}={named} may have allocated a server in namespace {namespace} of {cluster} that no caller \
         received: {reason}"
    );
    events
        .warn_now(policy.clone(), SUSPECTED_STRAY, &message, (ATTEMPTS_ANNOTATION, &attempts.join(",")))
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attempts_share_an_event_with_their_like_up_to_its_limit_and_the_backlog_is_bounded() {
        let incident = |cluster: usize| Incident {
            policy: Subject::default(),
            cluster: cluster.to_string().into(),
            namespace: String::new(),
            reason: "",
        };
        let (mut backlog, attempt) = (Backlog::default(), Digest::of(&[]));
        assert!((0..2 * ATTEMPTS_PER_EVENT + 1).all(|turn| backlog.add(&incident(turn % 2), attempt)));
        let sizes: Vec<_> = backlog.batches.iter().map(|(_, attempts)| attempts.len()).collect();
        assert_eq!(sizes, [ATTEMPTS_PER_EVENT, ATTEMPTS_PER_EVENT, 1]);

        assert!((3..MAX_BATCHES).all(|cluster| backlog.add(&incident(cluster), attempt)));
        assert_eq!([0, 1].map(|cluster| backlog.add(&incident(cluster), attempt)), [true, false]);
    }
}
