//! The latency service: game clients time its HTTP reply or UDP echo to choose a region.

mod limit;

use std::io;

use bytes::Bytes;
use http::{Response, StatusCode};
use opentelemetry::{KeyValue, metrics::Meter};
use socket2::SockRef;
use tokio::{net::UdpSocket, time::Instant};

pub use self::limit::Rate;
use self::limit::{Limiter, Verdict};
use crate::{
    net::{Body, respond_text},
    telemetry,
};

/// The rest of a longer datagram is not echoed.
const MAX_ECHO: usize = 1024;
/// Linux's default holds about 250 small datagrams, and players often ping together. The kernel may grant less.
const RECEIVE_BUFFER: usize = 1 << 20;

/// `/live` can always say yes, because the process ends if the echo does.
pub fn answer(path: &str, text: &Bytes) -> Response<Body> {
    let text = if path == "/live" { Bytes::from_static(b"ok") } else { text.clone() };
    respond_text(StatusCode::OK, text)
}

/// Sends each datagram back, until the socket fails.
pub async fn echo(socket: UdpSocket, per_port: Rate, per_address: Rate, meter: &Meter) -> io::Error {
    let help = "UDP datagrams received, by what became of them";
    let datagrams = telemetry::counter(meter, "usher_ping_datagrams_total", help);
    let _ = SockRef::from(&socket).set_recv_buffer_size(RECEIVE_BUFFER);
    let mut limiter = Limiter::new(per_port, per_address, Instant::now().into_std());
    let mut buffer = [0; MAX_ECHO];
    loop {
        let (length, sender) = match socket.recv_from(&mut buffer).await {
            Ok(received) => received,
            Err(error) => return error,
        };
        let outcome = match limiter.admit(sender, Instant::now().into_std()) {
            Verdict::Admitted if socket.send_to(&buffer[..length], sender).await.is_ok() => "echoed",
            Verdict::Admitted => "unsendable",
            Verdict::TooFast => "rate_limited",
            Verdict::TooManySenders => "too_many_senders",
            Verdict::MayLoop => "possible_loop",
        };
        datagrams.add(1, &[KeyValue::new("outcome", outcome)]);
    }
}
