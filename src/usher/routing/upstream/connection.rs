//! One open connection to a remote gateway: what is behind it, how far away, and whether it is still there.

use std::{
    error::Error as _,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures::{
    FutureExt as _,
    future::{BoxFuture, Shared},
};
use http::{Request, Response, Uri};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tonic::{Code, Status, body::Body};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{Endpoint, SendError, Transport, capabilities::Capabilities};
use crate::{routing::table::drain::Drains, wire::headers};

/// The least that a health check is given. It is above one TCP retransmission, and still fails over in a second.
const SHORTEST_CHECK_TIMEOUT: Duration = Duration::from_millis(600);
const ROUND_TRIPS_PER_CHECK: u32 = 4;
/// What a call may take beyond its round trip before a health check is worth making.
const USUAL_WORK: Duration = Duration::from_millis(100);

/// Work that several callers wait for, and that goes on when they leave.
pub type SingleFlight<T> = Shared<BoxFuture<'static, Result<T, String>>>;

pub fn single_flight<T: Clone + Send + Sync + 'static>(
    work: impl Future<Output = Result<T, String>> + Send + 'static,
) -> SingleFlight<T> {
    let shared = work.boxed().shared();
    tokio::spawn(shared.clone());
    shared
}

/// A transport as tonic's clients take it.
#[derive(Clone)]
pub struct Channel(Arc<dyn Transport>);

impl tower::Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Response<Body>, SendError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        self.0.send(request)
    }
}

/// How a call failed in transit, if it did not end in an answer from the other side.
pub fn send_error(status: &Status) -> Option<&SendError> {
    status.source()?.downcast_ref()
}

pub struct Connection {
    endpoint: Weak<Endpoint>,
    channel: Channel,
    origin: Uri,
    /// Known for each connection, since during a migration both kinds stand behind one address.
    is_usher: bool,
    capabilities: Capabilities,
    retired: AtomicBool,
    round_trip: Mutex<Duration>,
    last_reply: Mutex<Instant>,
    /// The latest health check, and when it began.
    check: Mutex<Option<(Instant, SingleFlight<()>)>>,
}

impl Connection {
    /// Makes one call, because with TLS 1.3 only that shows whether our certificate was accepted.
    pub async fn open(
        endpoint: Weak<Endpoint>,
        transport: Arc<dyn Transport>,
        origin: Uri,
    ) -> Result<Arc<Self>, String> {
        let (channel, began) = (Channel(transport), Instant::now());
        let answer =
            ask_health(&endpoint, channel.clone(), origin.clone()).await.map_err(|e| e.to_string())?;
        Ok(Arc::new(Self {
            endpoint,
            channel,
            origin,
            is_usher: answer.is_usher,
            capabilities: Capabilities::default(),
            // A proxy with no back end answers for it, and says nothing of what will be there later.
            retired: AtomicBool::new(answer.verdict.is_err()),
            round_trip: Mutex::new(began.elapsed()),
            last_reply: Mutex::new(Instant::now()),
            check: Mutex::new(Some((Instant::now(), std::future::ready(answer.verdict).boxed().shared()))),
        }))
    }

    /// `with_origin` is that constructor of a generated client.
    pub fn client<C>(&self, with_origin: fn(Channel, Uri) -> C) -> C {
        with_origin(self.channel.clone(), self.origin.clone())
    }

    pub fn is_usher(&self) -> bool {
        self.is_usher
    }

    pub(super) fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    pub fn is_usable(&self) -> bool {
        !self.retired.load(Relaxed) && !self.channel.0.is_closed()
    }

    /// Calls in flight carry on, and the next one opens a new connection.
    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    /// A call that began at `began` has been answered. No round trip can be longer than that took.
    pub fn note_reply(&self, began: Instant) {
        *self.last_reply.lock() = Instant::now();
        let mut round_trip = self.round_trip.lock();
        *round_trip = began.elapsed().min(*round_trip);
    }

    pub fn round_trip(&self) -> Duration {
        *self.round_trip.lock()
    }

    pub fn check_timeout(round_trip: Duration) -> Duration {
        SHORTEST_CHECK_TIMEOUT.max(round_trip * ROUND_TRIPS_PER_CHECK)
    }

    pub fn usual_call(round_trip: Duration) -> Duration {
        USUAL_WORK + round_trip * 3 / 2
    }

    /// Resolves, with the reason, once the other side is found to be silent or unable to allocate.
    /// For as long as it is only slow, it does not resolve.
    pub async fn until_unhealthy(self: &Arc<Self>) -> String {
        loop {
            sleep(Self::usual_call(self.round_trip())).await;
            if let Err(reason) = self.check().await {
                return reason;
            }
        }
    }

    /// The reply to `call`, or UNAVAILABLE if the other side is first found to be unhealthy.
    pub async fn while_healthy<T>(
        self: &Arc<Self>,
        call: impl Future<Output = Result<tonic::Response<T>, Status>>,
    ) -> Result<T, Status> {
        tokio::select! {
            biased;
            reply = call => reply.map(tonic::Response::into_inner),
            reason = self.until_unhealthy() => Err(Status::unavailable(reason)),
        }
    }

    /// Asks whether the other side is there and able to allocate. Callers share a check that is recent.
    ///
    /// An HTTP/2 ping would not do: proxies answer those themselves, and Go closes connections over them.
    pub fn check(self: &Arc<Self>) -> SingleFlight<()> {
        let mut latest = self.check.lock();
        if let Some((began, check)) = &*latest
            && (began.elapsed() < USUAL_WORK || check.clone().now_or_never().is_none())
        {
            return check.clone();
        }
        let connection = self.clone();
        let check = single_flight(async move {
            // The callers that asked may have run out of time, so the finding is recorded here.
            connection.ask().await.inspect_err(|reason| {
                connection.retire();
                connection.endpoint.upgrade().inspect(|endpoint| endpoint.probe_failed(reason));
            })
        });
        latest.insert((Instant::now(), check)).1.clone()
    }

    async fn ask(&self) -> Result<(), String> {
        let (began, limit) = (Instant::now(), Self::check_timeout(self.round_trip()));
        // In steps, so that one stall of our own process is not taken for the other side's silence.
        let timed_out = async {
            for _ in 0..4 {
                sleep(limit / 4).await;
            }
        };
        tokio::select! {
            biased;
            answer = ask_health(&self.endpoint, self.channel.clone(), self.origin.clone()) => {
                match answer {
                    Ok(answer) => {
                        // It falls at once and rises slowly, since a slow answer is usually a passing stall.
                        let mut round_trip = self.round_trip.lock();
                        *round_trip = began.elapsed().min((*round_trip * 3 + began.elapsed()) / 4);
                        answer.verdict
                    }
                    Err(SendError::NotSent(_)) => {
                        // It takes no new calls but finishes those it has, so their callers keep waiting.
                        self.retire();
                        Ok(())
                    }
                    Err(SendError::Lost(reason)) => Err(reason),
                }
            }
            () = timed_out => {
                let is_only_busy = *self.last_reply.lock() > began + limit / 2;
                if is_only_busy { Ok(()) } else { Err(format!("it has been silent for {} ms", limit.as_millis())) }
            }
        }
    }
}

/// Makes the call with which a connection opens, for a tool that wants only its answer.
pub async fn health_check(transport: Arc<dyn Transport>, origin: Uri) -> Result<Answer, String> {
    ask_health(&Weak::new(), Channel(transport), origin).await.map_err(|error| error.to_string())
}

pub struct Answer {
    pub is_usher: bool,
    pub verdict: Result<(), String>,
}

async fn ask_health(endpoint: &Weak<Endpoint>, channel: Channel, origin: Uri) -> Result<Answer, SendError> {
    let request = HealthCheckRequest { service: headers::CLUSTER_HEALTH.to_owned() };
    match HealthClient::with_origin(channel, origin).check(request).await {
        Ok(reply) => {
            let drains = reply.metadata().get(headers::DRAINS).and_then(|value| value.to_str().ok());
            endpoint
                .upgrade()
                .inspect(|endpoint| endpoint.set_drains(Drains::parse(drains.unwrap_or_default())));
            let is_usher = reply.metadata().contains_key(headers::VERSION);
            let verdict = match reply.get_ref().status() {
                ServingStatus::NotServing if is_usher => {
                    Err("it reports that its API server is not answering".into())
                }
                _ => Ok(()),
            };
            Ok(Answer { is_usher, verdict })
        }
        Err(status) => match (send_error(&status), status.code()) {
            (Some(SendError::NotSent(_)), _) => Err(SendError::NotSent("the connection was closed".into())),
            (Some(SendError::Lost(reason)), _) => Err(SendError::Lost(reason.clone())),
            // Agones does not know the service name, and before 1.42 has no health service. Both are answers.
            (None, Code::NotFound | Code::Unimplemented) => Ok(Answer { is_usher: false, verdict: Ok(()) }),
            (None, code) => {
                let verdict = Err(format!("its health check failed: {code:?}: {}", status.message()));
                Ok(Answer { is_usher: false, verdict })
            }
        },
    }
}
