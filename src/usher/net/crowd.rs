//! A listener's open connections, and which of them gives way when there is no room for another.

use std::{
    collections::{BTreeMap, HashMap, hash_map::Entry},
    net::IpAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use tokio::task::{AbortHandle, Id, JoinSet};

use super::call::Activity;

pub const MAX_CONNECTIONS: usize = 10_000;
/// Enough for every listener of a process to be full.
const WANTED_FILES: u64 = 65_536;
/// A new connection has this long to shake hands and call, before it can be made to give way.
const GRACE: Duration = Duration::from_secs(1);

/// Raises the limit on open files, as Go programs do: containers often start with 1,024. If that is not enough,
/// a quarter of them is left for the API server, other clusters and certificates.
pub fn room_for_connections() -> usize {
    let files = rlimit::increase_nofile_limit(WANTED_FILES).unwrap_or(WANTED_FILES);
    usize::try_from(files / 4 * 3).unwrap_or(usize::MAX).min(MAX_CONNECTIONS)
}

struct Member {
    address: IpAddr,
    activity: Arc<Activity>,
    task: AbortHandle,
}

/// Dropping it cuts every connection.
#[derive(Default)]
pub struct Crowd {
    tasks: JoinSet<()>,
    /// Oldest first.
    members: BTreeMap<(Instant, Id), Member>,
    arrivals: HashMap<Id, Instant>,
    by_address: HashMap<IpAddr, usize>,
}

impl Crowd {
    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn admit(
        &mut self,
        address: IpAddr,
        activity: Arc<Activity>,
        serve: impl Future<Output = ()> + Send + 'static,
    ) {
        let (task, now) = (self.tasks.spawn(serve), Instant::now());
        self.arrivals.insert(task.id(), now);
        *self.by_address.entry(address).or_default() += 1;
        self.members.insert((now, task.id()), Member { address, activity, task });
    }

    /// Waits for a connection to end. `None` if there is none.
    pub async fn next_to_leave(&mut self) -> Option<()> {
        let ended = self.tasks.join_next_with_id().await?;
        self.remove(ended.map_or_else(|error| error.id(), |(id, ())| id));
        Some(())
    }

    /// Closes the connection that will be missed least, and says whether there was one: the oldest idle one of a
    /// stranger, or else of anyone, or else one of another address that holds most of them.
    pub fn make_room(&mut self, newcomer: Option<IpAddr>) -> bool {
        let oldest = |is_spare: &dyn Fn(&Member) -> bool| {
            let now = Instant::now();
            let mut settled = self.members.iter().take_while(|((since, _), _)| now - *since >= GRACE);
            settled.find(|(_, member)| is_spare(member)).map(|(_, member)| member.task.id())
        };
        let is_idle = |member: &Member| member.activity.in_progress() == 0;
        let spare = oldest(&|member| is_idle(member) && !member.activity.is_verified.load(Relaxed))
            .or_else(|| oldest(&is_idle))
            .or_else(|| {
                let (&greedy, _) = self.by_address.iter().find(|(_, held)| **held > self.len() / 2)?;
                newcomer.filter(|newcomer| *newcomer != greedy)?;
                oldest(&|member| member.address == greedy)
            });
        spare.and_then(|id| self.remove(id)).inspect(|member| member.task.abort()).is_some()
    }

    fn remove(&mut self, id: Id) -> Option<Member> {
        let member = self.members.remove(&(self.arrivals.remove(&id)?, id))?;
        if let Entry::Occupied(mut held) = self.by_address.entry(member.address) {
            *held.get_mut() -= 1;
            if *held.get() == 0 {
                held.remove();
            }
        }
        Some(member)
    }
}
