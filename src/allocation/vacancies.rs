//! Waiting until there is a server for some request, without taking it.

use std::pin::pin;

use smol_str::SmolStr;
use tokio::time::{Instant, sleep_until};

use super::{Allocator, Error, Want};

impl Allocator {
    /// For each of `wants`, some servers that match. It waits for there to be any, and at `until` returns none.
    pub(crate) async fn vacancies(
        &self,
        namespace: &str,
        wants: &[Want],
        until: Instant,
    ) -> Result<Vec<Vec<SmolStr>>, Error> {
        let engine = self.engine();
        loop {
            let vacancy = pin!(engine.vacancy.notified());
            self.vitals().usable()?;
            let offers: Vec<_> = engine
                .update(|desk, now| wants.iter().map(|want| desk.vacancies(namespace, want, now)).collect());
            if offers.iter().any(|servers| !servers.is_empty()) {
                return Ok(offers);
            }
            let nothing_comes = async {
                // A stalled watch would show nothing for a minute and more.
                while !self.vitals().is_current().await? {}
                sleep_until(until).await;
                Ok(Vec::new())
            };
            tokio::select! {
                biased;
                () = vacancy => {}
                nothing = nothing_comes => return nothing,
            }
        }
    }
}
