//! Connecting to whichever of a name's addresses answers first, after RFC 8305.

use std::{pin::pin, time::Duration};

use futures::{StreamExt as _, stream::FuturesUnordered};
use tokio::time::sleep;

const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
/// A balancer may lead the next connection to the same address to a replica that is not frozen.
const REPEAT_AFTER: Duration = Duration::from_secs(1);

/// Starts on each address in turn, and leaves the earlier tries running. It has no time limit of its own. If all fail,
/// it returns their errors.
pub async fn race<A: Copy, T, E, F>(addresses: &[A], connect: impl Fn(A) -> F) -> Result<T, Vec<E>>
where
    F: Future<Output = Result<T, E>>,
{
    let (mut running, mut errors) = (FuturesUnordered::new(), Vec::new());
    for (started, address) in (1..).zip(addresses.iter().cycle()) {
        running.push(connect(*address));
        let has_untried = started < addresses.len();
        let mut next_is_due = pin!(sleep(if has_untried { NEXT_ADDRESS_AFTER } else { REPEAT_AFTER }));
        loop {
            tokio::select! {
                biased;
                ended = running.next() => match ended {
                    Some(Ok(connection)) => return Ok(connection),
                    Some(Err(error)) => errors.push(error),
                    None => return Err(errors),
                },
                () = &mut next_is_due => break,
            }
            if has_untried {
                break;
            }
        }
    }
    Err(errors)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_address_hides_the_others() {
        // `+` accepts, `-` refuses, `?` is silent, and `1` is silent only the first time.
        for (addresses, outcome, millis) in [
            ("+?", Ok('+'), 0),
            ("?+", Ok('+'), 250),
            ("?-+", Ok('+'), 250),
            ("??+", Ok('+'), 500),
            ("1", Ok('1'), 1000),
            ("--", Err(2), 0),
            ("", Err(0), 0),
        ] {
            let (began, was_dialled) = (Instant::now(), &Cell::new(false));
            let connect = |address| async move {
                match (address, was_dialled.replace(true)) {
                    ('+', _) | ('1', true) => Ok(address),
                    ('-', _) => Err(()),
                    _ => std::future::pending().await,
                }
            };
            let found =
                race(&addresses.chars().collect::<Vec<_>>(), connect).await.map_err(|errors| errors.len());
            assert_eq!((found, began.elapsed().as_millis()), (outcome, millis), "{addresses}");
        }
    }
}
