//! Which datagrams are echoed, in bounded memory.
//!
//! Each port has a token bucket, since many players can share an address behind a NAT or a load balancer. Each
//! address has a larger one, which bounds a flood and what forged datagrams can reflect at one victim.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr, SocketAddr},
    str::FromStr,
    time::{Duration, Instant},
};

use usher_kube::rate::Bucket;

/// A bucket refills within a second and is then forgotten, so only this many new senders a second fill the table.
const MAX_SENDERS: usize = 100_000;
const SWEEP_PERIOD: Duration = Duration::from_secs(1);
const PORTS_AT_FULL_RATE: f64 = 250.0;
/// Lower ports are those of services that answer anything, such as echo, chargen, DNS and NTP.
const FIRST_CLIENT_PORT: u16 = 1024;
/// One forged datagram can set two echo servers answering each other, below any rate limit if they are far apart.
/// One drop ends that, so a flow loses a datagram once it has lasted for this many echoes and for `LOOP_TIME`.
const LOOP_ECHOES: u32 = 1000;
const LOOP_TIME: Duration = Duration::from_secs(60);
/// Longer than a round trip on Earth.
const PAUSE: Duration = Duration::from_secs(1);

/// Datagrams a second. The burst is its whole part, so a rate below 1 admits nothing.
#[derive(Clone, Copy, Debug)]
pub struct Rate(f64);

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rate = text.trim().parse().ok().filter(|rate: &f64| rate.is_finite() && *rate >= 0.0);
        rate.map(Self).ok_or("expected a number that is not negative")
    }
}

impl Rate {
    /// The default for a whole address, given this rate for each of its ports.
    pub fn for_an_address(self) -> Self {
        Self(self.0 * PORTS_AT_FULL_RATE)
    }

    /// `None` if it admits nothing.
    fn bucket(self) -> Option<Bucket> {
        Bucket::new(self.0, self.0 as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admitted,
    TooFast,
    TooManySenders,
    /// The sender may be another server, which would answer our answer.
    MayLoop,
}

/// The datagrams from one port since it last paused.
#[derive(Clone, Copy)]
struct Flow {
    full_at: Instant,
    began: Instant,
    echoes: u32,
}

impl Flow {
    fn new(now: Instant) -> Self {
        Self { full_at: now, began: now, echoes: 0 }
    }

    fn has_paused(&self, now: Instant) -> bool {
        now.duration_since(self.full_at) >= PAUSE
    }
}

pub struct Limiter {
    /// For a port and for an address. `None` if either admits nothing.
    buckets: Option<(Bucket, Bucket)>,
    flows: HashMap<(IpAddr, u16), Flow>,
    /// When each address's bucket will be full again.
    addresses: HashMap<IpAddr, Instant>,
    swept: Instant,
}

impl Limiter {
    pub fn new(per_port: Rate, per_address: Rate, now: Instant) -> Self {
        let buckets = per_port.bucket().zip(per_address.bucket());
        Self { buckets, flows: HashMap::new(), addresses: HashMap::new(), swept: now }
    }

    pub fn admit(&mut self, sender: SocketAddr, now: Instant) -> Verdict {
        let Some((per_port, per_address)) = self.buckets else { return Verdict::TooFast };
        if sender.port() < FIRST_CLIENT_PORT {
            return Verdict::MayLoop;
        }
        if now.duration_since(self.swept) >= SWEEP_PERIOD {
            self.addresses.retain(|_, full_at| *full_at > now);
            self.flows.retain(|_, flow| !flow.has_paused(now));
            self.swept = now;
        }
        let (address, key) = (network(sender.ip()), (sender.ip(), sender.port()));
        if self.addresses.len() >= MAX_SENDERS && !self.addresses.contains_key(&address) {
            return Verdict::TooManySenders;
        }
        let known = self.flows.get(&key).copied();
        let mut flow = known.filter(|flow| !flow.has_paused(now)).unwrap_or(Flow::new(now));
        // The port comes first, so that one which floods does not use up its neighbours' share.
        if per_port.take(&mut flow.full_at, now).is_err()
            || per_address.take(self.addresses.entry(address).or_insert(now), now).is_err()
        {
            return Verdict::TooFast;
        }
        if flow.echoes >= LOOP_ECHOES && now.duration_since(flow.began) >= LOOP_TIME {
            self.flows.remove(&key);
            return Verdict::MayLoop;
        }
        flow.echoes = flow.echoes.saturating_add(1);
        // A few addresses can fill this table, so a port that does not fit is still answered, under its address's limit.
        if known.is_some() || self.flows.len() < MAX_SENDERS {
            self.flows.insert(key, flow);
        }
        Verdict::Admitted
    }
}

/// An IPv6 host can send from any address in its /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

    fn limiter(rate: f64, now: Instant) -> Limiter {
        Limiter::new(Rate(rate), Rate(rate).for_an_address(), now)
    }

    fn admitted(limiter: &mut Limiter, sender: impl Into<SocketAddr> + Copy, now: Instant) -> usize {
        (0..100).filter(|_| limiter.admit(sender.into(), now) == Verdict::Admitted).count()
    }

    #[test]
    fn a_sender_gets_its_burst_and_then_its_rate() {
        let start = Instant::now();
        for (rate, burst, in_half_a_second) in [(20.0, 20, 10), (2.9, 2, 1), (0.9, 0, 0), (1e308, 100, 100)] {
            let mut limiter = limiter(rate, start);
            assert_eq!(admitted(&mut limiter, (ADDRESS, 5000), start), burst, "{rate}");
            let later = start + Duration::from_millis(500);
            assert_eq!(admitted(&mut limiter, (ADDRESS, 5000), later), in_half_a_second, "{rate}");
        }
    }

    #[test]
    fn ports_that_flood_get_their_own_share_until_the_address_has_none() {
        let now = Instant::now();
        let mut limiter = limiter(20.0, now);
        let shares: Vec<_> = (5000..5300).map(|port| admitted(&mut limiter, (ADDRESS, port), now)).collect();
        assert_eq!(shares, [[20; 250].as_slice(), &[0; 50]].concat());
    }

    #[test]
    fn an_address_is_an_ipv4_address_or_an_ipv6_network() {
        let now = Instant::now();
        let mut limiter = Limiter::new(Rate(20.0), Rate(5.0), now);
        let senders = ["192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2", "2001:db8::1", "2001:db8::2"];
        let senders = senders.map(|address| SocketAddr::new(address.parse().unwrap(), 5000));
        assert_eq!(senders.map(|sender| admitted(&mut limiter, sender, now)), [5, 0, 5, 5, 0]);
    }

    #[test]
    fn a_loop_with_another_echo_server_ends_but_a_sender_that_pauses_loses_nothing() {
        for (port, round_trip_ms, first_drop) in [
            (7, 100, Some(0)),
            (8080, 1, Some(20)),
            (8080, 50, Some(1200)),
            (8080, 300, Some(1000)),
            (8080, 2000, None),
        ] {
            let start = Instant::now();
            let mut limiter = limiter(20.0, start);
            let dropped = (0..5000).find(|round| {
                let now = start + Duration::from_millis(round * round_trip_ms);
                limiter.admit((ADDRESS, port).into(), now) != Verdict::Admitted
            });
            assert_eq!(dropped, first_drop, "port {port}, {round_trip_ms} ms");
        }
    }

    #[test]
    fn a_flood_of_addresses_fills_a_bounded_table_that_then_empties() {
        let now = Instant::now();
        let mut limiter = limiter(20.0, now);
        let mut admit = |number: u32, now| limiter.admit((Ipv4Addr::from_bits(number), 5000).into(), now);
        (0..100_000).for_each(|number| assert_eq!(admit(number, now), Verdict::Admitted));
        assert_eq!([admit(100_000, now), admit(7, now)], [Verdict::TooManySenders, Verdict::Admitted]);
        assert_eq!(admit(100_000, now + SWEEP_PERIOD), Verdict::Admitted);
    }

    #[test]
    fn a_flood_of_ports_takes_bounded_memory_and_shuts_out_no_other_address() {
        let now = Instant::now();
        let mut limiter = limiter(20.0, now);
        for (address, port) in (0..21).flat_map(|address| (5000..10_000).map(move |port| (address, port))) {
            assert_eq!(limiter.admit((Ipv4Addr::from_bits(address), port).into(), now), Verdict::Admitted);
        }
        assert_eq!(limiter.flows.len(), MAX_SENDERS);
    }
}
