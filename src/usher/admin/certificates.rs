//! Every certificate that the process depends on, for the page and for one alert.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use opentelemetry::{KeyValue, metrics::Meter};
use parking_lot::RwLock;

use super::status::Certificate;
use crate::{telemetry, tls::Expiry};

/// By the name of what uses them.
pub type Expiries = Vec<(String, Vec<Expiry>)>;
type Source = Box<dyn Fn() -> Expiries + Send + Sync>;

#[derive(Default)]
pub struct Certificates(RwLock<Vec<(&'static str, Source)>>);

impl Certificates {
    pub fn observed_by(meter: &Meter) -> Arc<Self> {
        let this = Arc::<Self>::default();
        let gauge = |name, help, read: fn(&Certificate) -> i64| {
            let series = move |certificate| (read(&certificate), labels(certificate));
            telemetry::gauge(meter, name, help, &this, move |it| it.list().into_iter().map(series).collect());
        };
        gauge("usher_certificate_expiry_timestamp_seconds", "When each certificate in use expires", |each| {
            each.expires.as_second()
        });
        gauge("usher_certificate_lifetime_seconds", "How long each was issued for", |each| {
            each.expires.as_second() - each.begins.as_second()
        });
        this
    }

    pub fn add(&self, kind: &'static str, source: Source) {
        self.0.write().push((kind, source));
    }

    /// The first to expire first. Of those with the same use and subject, only that one is listed.
    pub fn list(&self) -> Vec<Certificate> {
        // The year 9999, which means "never" in a certificate, is beyond jiff.
        let time = |seconds| Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        let mut listed = Vec::new();
        for &(kind, ref source) in &*self.0.read() {
            for (name, expiries) in source() {
                listed.extend(expiries.into_iter().map(|expiry| Certificate {
                    kind: kind.to_owned(),
                    name: name.clone(),
                    role: expiry.role.to_string(),
                    subject: expiry.subject,
                    begins: time(expiry.begins),
                    expires: time(expiry.expires),
                }));
            }
        }
        let key = |it: &Certificate| [&it.kind, &it.name, &it.role, &it.subject].map(String::clone);
        listed.sort_by_cached_key(|it| (it.expires, key(it), it.begins));
        let mut seen = BTreeSet::new();
        listed.retain(|it| seen.insert(key(it)));
        listed
    }
}

/// Only a listener's own certificate has the label `listener`, so that label selects exactly one series.
fn labels(Certificate { kind, name, role, subject, .. }: Certificate) -> Vec<KeyValue> {
    let listener = (kind == "listener" && role == "own").then(|| ("listener", name.clone()));
    let labels = [("kind", kind), ("name", name), ("role", role), ("subject", subject)];
    labels.into_iter().chain(listener).map(|(label, value)| KeyValue::new(label, value)).collect()
}
