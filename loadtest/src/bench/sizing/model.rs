//! One Fleet, in steps of a second. Arrivals are random, and a request that finds no Ready server is lost. The Fleet
//! grows at once, and shrinks only at its interval.

use std::collections::VecDeque;

use rand::{RngExt as _, SeedableRng as _, rngs::SmallRng};
use usher_api::demand::{
    ArrivalCounts, ArrivalMeter, Arrivals, Goal, Growth, Observation, Sizer, erlang_servers,
};

/// In seconds, like every time here. What happens before it is left out.
pub const WARM_UP: usize = 1800;
const INTERVAL: usize = 30;
/// How often a gateway announces arrivals while none is refused.
const ANNOUNCE: usize = 5;

#[derive(Clone, Copy)]
pub enum Rule {
    /// usher's, over a buffer of one.
    ServiceLevel(f64),
    /// It knows the true rate one start-up ahead.
    Oracle {
        loss: f64,
    },
    Fixed(usize),
    /// Spare servers are this share of the whole, and never fewer than `least`.
    Percentage {
        share: f64,
        least: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// As a share of all requests.
    pub refused: f64,
    pub idle: f64,
}

pub struct Model {
    rates: Vec<f64>,
    /// The same for every rule.
    arrivals: Vec<usize>,
    start_up: usize,
    length: usize,
}

impl Model {
    pub fn new(rates: Vec<f64>, start_up: usize, length: usize) -> Self {
        let mut random = SmallRng::seed_from_u64(1);
        let mut poisson = |rate: f64| {
            let mut elapsed = 0.0;
            let gaps = std::iter::repeat_with(|| -(1.0 - random.random::<f64>()).ln());
            gaps.take_while(|gap| {
                elapsed += gap;
                elapsed <= rate
            })
            .count()
        };
        Self { arrivals: rates.iter().map(|rate| poisson(*rate)).collect(), rates, start_up, length }
    }

    pub fn run(&self, rule: Rule) -> Outcome {
        let (mut fleet, mut usher, mut size) = (Fleet::default(), Usher::new(self.start_up), 0);
        let (mut requests, mut refused, mut idle, mut foreseen) = (0, 0, 0, 0);
        for (now, &arrived) in self.arrivals.iter().enumerate() {
            let served = fleet.serve(arrived, now, self.length);
            if now >= WARM_UP {
                (requests, refused, idle) =
                    (requests + arrived, refused + arrived - served, idle + fleet.ready);
            }
            let in_use = fleet.playing.len();
            let wanted = match rule {
                Rule::ServiceLevel(level) => usher.size(level, now, [arrived, served], in_use),
                Rule::Oracle { loss } => {
                    if now % ANNOUNCE == 0 {
                        let rate = self.rates[(now + self.start_up).min(self.rates.len() - 1)];
                        foreseen = erlang_servers(rate * self.start_up as f64, loss).ceil() as usize;
                    }
                    in_use + foreseen
                }
                Rule::Fixed(buffer) => in_use + buffer,
                Rule::Percentage { share, least } => {
                    (in_use + least).max((in_use as f64 / (1.0 - share)).ceil() as usize)
                }
            };
            size = if now % INTERVAL == 0 { wanted } else { size.max(wanted) };
            fleet.resize(size, now + self.start_up);
        }
        let seconds = (self.arrivals.len() - WARM_UP) as f64;
        Outcome { refused: refused as f64 / requests.max(1) as f64, idle: idle as f64 / seconds }
    }
}

/// Servers that are starting or playing are known by when that ends.
#[derive(Default)]
struct Fleet {
    starting: VecDeque<usize>,
    ready: usize,
    playing: VecDeque<usize>,
}

impl Fleet {
    fn serve(&mut self, requests: usize, now: usize, length: usize) -> usize {
        let ended = |all: &mut VecDeque<usize>| all.drain(..all.partition_point(|end| *end <= now)).count();
        self.ready += ended(&mut self.starting);
        ended(&mut self.playing);
        let served = requests.min(self.ready);
        self.ready -= served;
        self.playing.resize(self.playing.len() + served, now + length);
        served
    }

    /// It gives up the youngest first.
    fn resize(&mut self, size: usize, ready_at: usize) {
        let spare = size.saturating_sub(self.playing.len());
        self.ready = self.ready.min(spare);
        self.starting.resize(spare - self.ready, ready_at);
    }
}

/// A gateway's meter and an autoscaler's sizer.
struct Usher {
    meter: ArrivalMeter,
    announced: Arrivals,
    sizer: Sizer,
    lead_time: f64,
}

impl Usher {
    fn new(start_up: usize) -> Self {
        let growth = Growth { start_up_ms: (start_up * 1000).try_into().ok(), ..Growth::default() };
        let (meter, announced, sizer) = Default::default();
        Self { meter, announced, sizer, lead_time: growth.lead_time() }
    }

    fn size(&mut self, level: f64, now: usize, counts: [usize; 2], in_use: usize) -> usize {
        let [arrived, served] = counts.map(|count| count as u32);
        let (missed, was_refused) = (arrived - served, served < arrived);
        let counts = ArrivalCounts { arrived, served, missed, served_anywhere: served, was_refused };
        self.meter.advance(counts, 1.0, self.lead_time);
        if was_refused || now.is_multiple_of(ANNOUNCE) {
            self.announced = self.meter.arrivals();
        }
        let goal = Goal { follows_refusals: true, service_level: Some(level), keeps_headroom: false };
        let (arrivals, lead_time, interval) = (&self.announced, self.lead_time, INTERVAL as f64);
        let seen = Observation {
            arrivals,
            lead_time,
            share: 1.0,
            in_use: in_use as f64,
            buffer: 1.0,
            interval,
            is_limited: false,
        };
        let stock = self.sizer.update(goal, seen, 1.0);
        stock.map_or(in_use + 1, |stock| stock.in_use as usize + (stock.spare.ceil() as usize).max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn through_an_evening_a_service_level_holds_with_few_more_idle_servers_than_an_oracle_has() {
        let evening = |second: u32| 0.2 + 2.0 * (f64::from(second) / 6000.0).sin().powi(2);
        let model = Model::new((0..40_000).map(evening).collect(), 60, 600);
        let [usher, oracle, small] =
            [Rule::ServiceLevel(0.999), Rule::Oracle { loss: 0.002 }, Rule::Fixed(5)]
                .map(|rule| model.run(rule));
        assert!(usher.refused <= 0.002 && usher.idle <= 1.5 * oracle.idle, "{usher:?} beside {oracle:?}");
        assert!(small.refused > 0.5, "{small:?}");
    }
}
