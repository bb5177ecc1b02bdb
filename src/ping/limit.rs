//! A token bucket for each sender, in bounded memory.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    str::FromStr,
    time::{Duration, Instant},
};

use crate::rate::Bucket;

/// A bucket refills within a second and is then forgotten, so only this many new senders a second fill the table.
const MAX_SENDERS: usize = 100_000;
const SWEEP_PERIOD: Duration = Duration::from_secs(1);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admitted,
    TooFast,
    TooManySenders,
}

pub struct Limiter {
    /// `None` if the rate admits nothing.
    bucket: Option<Bucket>,
    /// When each sender's bucket will be full again.
    full_at: HashMap<IpAddr, Instant>,
    swept: Instant,
}

impl Limiter {
    pub fn new(Rate(rate): Rate, now: Instant) -> Self {
        Self { bucket: Bucket::new(rate, rate as u32), full_at: HashMap::new(), swept: now }
    }

    pub fn admit(&mut self, address: IpAddr, now: Instant) -> Verdict {
        let Some(bucket) = self.bucket else { return Verdict::TooFast };
        if now.duration_since(self.swept) >= SWEEP_PERIOD {
            self.full_at.retain(|_, full_at| *full_at > now);
            self.swept = now;
        }
        let sender = sender(address);
        if self.full_at.len() >= MAX_SENDERS && !self.full_at.contains_key(&sender) {
            return Verdict::TooManySenders;
        }
        let full_at = self.full_at.entry(sender).or_insert(now);
        bucket.take(full_at, now).map_or(Verdict::TooFast, |()| Verdict::Admitted)
    }
}

/// An IPv6 host can send from any address in its /64.
fn sender(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & (u128::MAX << 64)).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn admitted(limiter: &mut Limiter, address: &str, now: Instant) -> usize {
        (0..100).filter(|_| limiter.admit(address.parse().unwrap(), now) == Verdict::Admitted).count()
    }

    #[test]
    fn a_sender_gets_its_burst_and_then_its_rate() {
        let start = Instant::now();
        for (rate, burst, in_half_a_second) in [(20.0, 20, 10), (2.9, 2, 1), (0.9, 0, 0), (1e300, 100, 100)] {
            let mut limiter = Limiter::new(Rate(rate), start);
            assert_eq!(admitted(&mut limiter, "192.0.2.1", start), burst, "{rate}");
            let later = start + Duration::from_millis(500);
            assert_eq!(admitted(&mut limiter, "192.0.2.1", later), in_half_a_second, "{rate}");
        }
    }

    #[test]
    fn a_sender_is_an_ipv4_address_or_an_ipv6_network() {
        let now = Instant::now();
        let mut limiter = Limiter::new(Rate(5.0), now);
        let senders = ["192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2", "2001:db8::1", "2001:db8::2"];
        assert_eq!(senders.map(|address| admitted(&mut limiter, address, now)), [5, 0, 5, 5, 0]);
    }

    #[test]
    fn a_flood_of_senders_fills_a_bounded_table_that_then_empties() {
        let now = Instant::now();
        let mut limiter = Limiter::new(Rate(20.0), now);
        let mut admit = |number: u32, now| limiter.admit(Ipv4Addr::from_bits(number).into(), now);
        (0..100_000).for_each(|number| assert_eq!(admit(number, now), Verdict::Admitted));
        assert_eq!([admit(100_000, now), admit(7, now)], [Verdict::TooManySenders, Verdict::Admitted]);
        assert_eq!(admit(100_000, now + SWEEP_PERIOD), Verdict::Admitted);
    }
}
