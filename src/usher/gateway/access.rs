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
use usher_kube::{Throttle, resume_panic};

pub use self::{
    client::Client,
    rules::{Operation, Rules},
};
use crate::{
    config::{
        read_text,
        watched::{POLL_INTERVAL, Snapshot, Watched},
    },
    telemetry,
    tls::ServerTls,
};

#[derive(PartialEq)]
struct Text(String);

impl Snapshot for Text {
    const NAME: &str = "access rules";
    type Loaded = Rules;
    type Error = anyhow::Error;

    fn read(path: &Path) -> anyhow::Result<Self> {
        Ok(Self(read_text(path)?))
    }

    fn load(&self) -> anyhow::Result<Rules> {
        Rules::parse(&self.0).map_err(anyhow::Error::msg)
    }
}

/// A file of rules that has been read and checked.
pub struct RulesFile {
    file: Watched<Text>,
    rules: Rules,
}

impl RulesFile {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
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
        let help = "1 while the access rules file cannot be loaded, and older rules apply";
        let read = |is_broken: &AtomicBool| vec![(is_broken.load(Relaxed).into(), vec![])];
        telemetry::gauge(meter, "usher_access_rules_broken", help, &is_broken, read);
        let help = "Calls that the access rules refused, by reason";
        let refusals = telemetry::counter(meter, "usher_access_refusals_total", help);
        let rules = watch::Sender::new(Arc::new(rules));
        let enforcer = Arc::new(Enforcer { rules, refusals, log_throttle: Throttle::default() });
        tls.set_authorizer(enforcer.current());

        let (access, file) = (Self(Some(enforcer.clone())), Arc::new(Mutex::new(file)));
        let follow = async move {
            loop {
                tokio::time::sleep(POLL_INTERVAL).await;
                let polled = file.clone();
                let polling = tokio::task::spawn_blocking(move || polled.lock().poll());
                if let Some(rules) = resume_panic(polling.await).flatten() {
                    enforcer.rules.send_replace(Arc::new(rules));
                    tls.set_authorizer(enforcer.current());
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
