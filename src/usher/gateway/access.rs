//! Access rules in force: the file that they follow, and the client behind each call.
//!
//! Without rules, every call here allows everything and costs nothing.

mod client;
mod rules;

use std::{
    convert::Infallible,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::Request;
use opentelemetry::metrics::{Counter, Meter};
use parking_lot::Mutex;
use tokio::sync::watch;
use usher_kube::Throttle;

pub use self::{
    client::Client,
    rules::{Operation, Rules},
};
use crate::{
    config::{
        ReadError, read_text,
        watched::{POLL_INTERVAL, Snapshot, Watched},
    },
    tls::ServerTls,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error(transparent)]
    Broken(#[from] rules::RulesError),
}

#[derive(PartialEq)]
struct Text(String);

impl Snapshot for Text {
    const NAME: &str = "access rules";
    type Loaded = Rules;
    type Error = Error;

    fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self(read_text(path)?))
    }

    fn load(&self) -> Result<Rules, Error> {
        Ok(Rules::parse(&self.0)?)
    }
}

/// A file of rules that has been read and checked.
pub struct RulesFile {
    file: Watched<Text>,
    rules: Rules,
}

impl RulesFile {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Watched::open(path).map(|(file, rules)| Self { file, rules })
    }
}

/// The default has no rules.
#[derive(Clone, Default)]
pub struct Access(Option<Arc<Enforcer>>);

struct Enforcer {
    rules: watch::Sender<Arc<Rules>>,
    refusals: Counter<u64>,
    log_throttle: Throttle,
}

impl Access {
    /// Also returns the future that follows the file. Through `tls`, a client that is removed loses its
    /// connections, and the rules decide which CAs vouch for clients.
    pub fn enforce(
        RulesFile { file, rules }: RulesFile,
        tls: ServerTls,
        meter: &Meter,
    ) -> (Self, impl Future<Output = Infallible> + use<>) {
        let is_broken = Arc::new(AtomicBool::new(false));
        let observed = is_broken.clone();
        meter
            .u64_observable_gauge("usher_access_rules_broken")
            .with_description("1 while the access rules file cannot be loaded, and older rules apply")
            .with_callback(move |gauge| gauge.observe(observed.load(Relaxed).into(), &[]))
            .build();
        let refusals = meter
            .u64_counter("usher_access_refusals_total")
            .with_description("Calls that the access rules refused, by reason")
            .build();
        let rules = watch::Sender::new(Arc::new(rules));
        let enforcer = Arc::new(Enforcer { rules, refusals, log_throttle: Throttle::default() });
        tls.set_roster(enforcer.current());

        let (access, file) = (Self(Some(enforcer.clone())), Arc::new(Mutex::new(file)));
        let follow = async move {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let polled = file.clone();
                if let Ok(Some(rules)) = tokio::task::spawn_blocking(move || polled.lock().poll()).await {
                    enforcer.rules.send_replace(Arc::new(rules));
                    tls.set_roster(enforcer.current());
                }
                is_broken.store(file.lock().is_broken(), Relaxed);
            }
        };
        (access, follow)
    }

    pub fn identify<B>(&self, request: &Request<B>) -> Client {
        self.0.as_ref().map_or_else(Client::default, |enforcer| Client::new(enforcer.clone(), request))
    }
}

impl Enforcer {
    fn current(&self) -> Arc<Rules> {
        self.rules.borrow().clone()
    }
}
