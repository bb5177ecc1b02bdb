//! The simulation's clock and random source, for one thread.

use std::cell::RefCell;

use jiff::Timestamp;
use rand::{
    RngExt as _, SeedableRng as _,
    distr::{Distribution, StandardUniform},
    rngs::SmallRng,
};
use tokio::time::Instant;

thread_local! {
    static WORLD: RefCell<Option<(Instant, SmallRng)>> = const { RefCell::new(None) };
}

/// From now on, this thread's clock follows tokio's and its draws follow `seed`.
pub fn begin(seed: u64) {
    WORLD.set(Some((Instant::now(), SmallRng::seed_from_u64(seed))));
}

pub(super) fn now() -> Option<Timestamp> {
    let epoch = Timestamp::constant(1_800_000_000, 0);
    WORLD.with_borrow(|world| world.as_ref().map(|(began, _)| epoch + began.elapsed()))
}

pub(super) fn draw<T>() -> Option<T>
where
    StandardUniform: Distribution<T>,
{
    WORLD.with_borrow_mut(|world| world.as_mut().map(|(_, rng)| rng.random()))
}
