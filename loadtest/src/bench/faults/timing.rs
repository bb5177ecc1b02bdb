//! The rows that ask how long callers wait.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use rig::{Calls, Fault, Request};
use tokio::time::{Instant, sleep};

use super::{
    Figures,
    world::{Caller, Region, Stock, World},
};
use crate::{
    bench::table::{Line, Target, median},
    duration::millis,
    load::{Latencies, Load, Pace, Sample},
};

/// "No longer than a healthy call", allowing for the noise between two medians.
const NO_LONGER: Target = Target::AtMost(2.0);
/// A call that takes this long on loopback has waited for something.
const WAITED: Duration = Duration::from_millis(300);

const HEALTHY: Line = Line::median("A healthy call", "ms", Target::None);
const REFUSED_FIRST: Line =
    Line::median("Refused: first call, over a healthy one", "ms", Target::AtMost(100.0));
const REFUSED_LATER: Line = Line::median("Refused: later calls, over healthy ones", "ms", NO_LONGER);
const SILENT_FIRST: Line = Line::median("Silent: first call", "ms", Target::AtMost(1000.0));
const SILENT_LATER: Line = Line::median("Silent: later calls, over healthy ones", "ms", NO_LONGER);
const SILENT_WAITED: Line = Line::worst("Silent: later calls that waited", Target::AtMost(0.0));
const HUNG_FIRST: Line = Line::median("API server hangs: first call", "ms", Target::None);
const HUNG_WAITED: Line = Line::worst("API server hangs: later calls that waited", Target::AtMost(0.0));
pub const AFTER_SHORT: Line = Line::median("Traffic returns after a short outage", "s", Target::AtMost(5.0));
pub const AFTER_LONG: Line = Line::median("Traffic returns after a long outage", "s", Target::AtMost(30.0));
const LOSSY_MEDIAN: Line = Line::median("Lossy links: median", "ms", Target::None);
const LOSSY_FAILOVERS: Line =
    Line::median("Lossy links: false failovers", "per 1,000", Target::AtMost(0.999));
const LOSSY_DIVERTED: Line =
    Line::median("Lossy links: calls served by another region", "per 1,000", Target::None);

/// One caller, ten times a second.
async fn steady(caller: &Caller, request: &Request, calls: u64, duration: Duration) -> Vec<Sample> {
    Load { pace: Pace::Callers { count: 1, pause: Duration::from_millis(100) }, calls, duration }
        .drive(caller.repeat(request))
        .await
}

struct Phases {
    healthy_ms: f64,
    first_ms: f64,
    later_ms: f64,
    later_waited: f64,
}

/// Times healthy calls, the one that meets `fault`, and those in the `watched` time after it.
async fn around(world: &World<'_>, watched: Duration, fault: impl AsyncFnOnce(&Region)) -> Result<Phases> {
    let regions = world.two_regions(Stock::Servers(25 + watched.as_secs() as usize * 12)).await?;
    let (door, policies) = world.door_to(&regions).await?;
    let (caller, request) = (world.caller(&door.client), policies.one_server(0));
    let healthy = steady(&caller, &request, 15, Duration::from_secs(30)).await;
    ensure!(healthy.iter().all(|call| regions[0].served(&call.outcome)), "a healthy region was passed over");

    fault(&regions[0]).await;
    let start = Instant::now();
    let first_ms = caller.call(&request).await.map_or(f64::INFINITY, |_| millis(start.elapsed()));
    let later = steady(&caller, &request, watched.as_secs() * 12, watched).await;

    let middle = |calls: &[Sample]| {
        median(calls.iter().map(|call| millis(call.latency)).collect()).unwrap_or(f64::INFINITY)
    };
    let later_waited = later.iter().filter(|call| call.latency > WAITED).count() as f64;
    Ok(Phases { healthy_ms: middle(&healthy), first_ms, later_ms: middle(&later), later_waited })
}

pub async fn refused(world: &World<'_>) -> Result<Figures> {
    let Phases { healthy_ms, first_ms, later_ms, .. } =
        around(world, Duration::from_secs(2), async |region| region.link.refuse().await).await?;
    Ok(vec![
        (HEALTHY, healthy_ms),
        (REFUSED_FIRST, first_ms - healthy_ms),
        (REFUSED_LATER, later_ms - healthy_ms),
    ])
}

pub async fn silent(world: &World<'_>) -> Result<Figures> {
    let Phases { healthy_ms, first_ms, later_ms, later_waited } =
        around(world, Duration::from_secs(4), async |region| region.link.silence()).await?;
    Ok(vec![(SILENT_FIRST, first_ms), (SILENT_LATER, later_ms - healthy_ms), (SILENT_WAITED, later_waited)])
}

pub async fn hung(world: &World<'_>) -> Result<Figures> {
    let phases =
        around(world, Duration::from_secs(8), async |region| region.api.inject(Calls::All, Fault::Hang))
            .await?;
    Ok(vec![(HUNG_FIRST, phases.first_ms), (HUNG_WAITED, phases.later_waited)])
}

/// Calls go on through the outage, as they would, so that the front door's back-off grows.
pub async fn outage(world: &World<'_>, length: Duration, line: Line) -> Result<Figures> {
    const GIVE_UP: Duration = Duration::from_secs(45);
    let regions = world.two_regions(Stock::Rooms((length + GIVE_UP).as_secs() as usize * 10)).await?;
    let (door, policies) = world.door_to(&regions).await?;
    let (caller, request) = (world.caller(&door.client), policies.one_room(0));

    regions[0].link.refuse().await;
    let recover = async {
        sleep(length).await;
        regions[0].link.heal()?;
        let healed = Instant::now();
        while healed.elapsed() < GIVE_UP {
            if regions[0].served(&caller.call(&request).await) {
                return anyhow::Ok(healed.elapsed().as_secs_f64());
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(f64::INFINITY)
    };
    let (_, seconds) = tokio::join!(Load::rate(5.0, length).drive(caller.repeat(&request)), recover);
    Ok(vec![(line, seconds?)])
}

/// Each region is the preferred one for a fifth of the calls, so any other that serves them was a mistake.
pub async fn lossy(world: &World<'_>, calls: usize) -> Result<Figures> {
    const REGIONS: usize = 5;
    // Not rooms: under a burst, Agones calls shared servers full while they have room.
    let stock = Stock::Servers(calls / REGIONS + calls / 50 + 10);
    let regions = try_join_all((0..REGIONS).map(|_| world.region(stock, 1))).await?;
    for region in &regions {
        region.link.delay(Duration::from_millis(250));
        region.link.lose(0.01);
    }
    let orders: Vec<_> =
        (0..REGIONS).map(|first| regions.iter().cycle().skip(first).take(REGIONS).collect()).collect();
    let policies = world.policies(&orders).await?;
    let door = world.door(&policies).await?;
    let (caller, requests) = (
        world.caller(&door.client),
        std::array::from_fn::<_, REGIONS, _>(|order| policies.one_server(order)),
    );

    let before = door.failovers().await?;
    let load = Load { calls: calls as u64, ..Load::rate(100.0, Duration::from_secs(3600)) };
    let samples = load.drive(move |number| caller.call(&requests[number % REGIONS])).await;

    let per_thousand = |count: f64| count * 1000.0 / samples.len() as f64;
    let diverted =
        samples.iter().zip(regions.iter().cycle()).filter(|(call, region)| !region.served(&call.outcome));
    let mut figures = vec![(LOSSY_MEDIAN, Latencies::of(&samples).at(50.0).unwrap_or(f64::INFINITY))];
    figures.extend(
        door.failovers()
            .await?
            .zip(before)
            .map(|(now, before)| (LOSSY_FAILOVERS, per_thousand(now - before))),
    );
    figures.push((LOSSY_DIVERTED, per_thousand(diverted.count() as f64)));
    Ok(figures)
}
