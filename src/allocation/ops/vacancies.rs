//! Waiting until there is a server for some request, without taking it.

use smol_str::SmolStr;
use tokio::time::{Instant, sleep_until};

use super::Backend;
use crate::{Failure, SelectorKey};

pub async fn vacancies(
    Backend { context, health, .. }: &Backend,
    namespace: &str,
    keys: &[SelectorKey],
    until: Instant,
) -> Result<Vec<Vec<SmolStr>>, Failure> {
    loop {
        let vacancy = context.next_vacancy();
        health.usable()?;
        let offers: Vec<_> = context
            .update(|cache, now| keys.iter().map(|key| cache.vacancies(namespace, key, now)).collect());
        if offers.iter().any(|servers| !servers.is_empty()) {
            return Ok(offers);
        }
        let nothing_comes = async {
            // A stalled watch would show nothing for a minute and more.
            while !health.is_current().await? {}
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
