//! The three SDK services. REST calls the same methods.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream::BoxStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming, async_trait};
use tracing::{debug, info};
use usher_api::{Counter, List, Players};

use super::{
    Checklist, Session, Sidecar,
    changes::Transition,
    session::{CallError, CounterUpdate, Editor, ListUpdate},
};
use crate::wire::{
    json::same_name,
    pb::sdk::{self as pb, alpha, beta},
};

type Reply<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub struct Service {
    pub sidecar: Sidecar,
    /// Only in conformance mode.
    pub checklist: Option<Checklist>,
    pub websockets: Arc<Semaphore>,
    /// Ends the streams, which otherwise last as long as the game.
    pub stop: CancellationToken,
}

impl From<CallError> for Status {
    fn from(error: CallError) -> Self {
        let status = match error {
            CallError::GateOff(_) | CallError::NoRoomForPlayer => Self::unknown,
            CallError::Invalid(_) => Self::invalid_argument,
            CallError::NotFound(_) => Self::not_found,
            CallError::AlreadyExists(_) => Self::already_exists,
            CallError::OutOfRange(_) => Self::out_of_range,
        };
        status(error.to_string())
    }
}

impl Service {
    pub fn ping(&self) {
        self.record("health");
        self.sidecar.update(Session::ping);
    }

    pub fn versions(&self) -> impl Stream<Item = Arc<pb::GameServer>> + use<> {
        self.record("watch");
        self.sidecar.watch().take_until(self.stop.clone().cancelled_owned())
    }

    fn record(&self, call: &'static str) {
        self.record_if(call, || true);
    }

    /// Conformance counts some calls only if they carry the value that its script prescribes.
    fn record_if(&self, call: &'static str, as_prescribed: impl FnOnce() -> bool) {
        debug!(call, "the game called");
        if let Some(checklist) = self.checklist.as_ref().filter(|_| as_prescribed()) {
            checklist.tick(call);
        }
    }

    fn request_transition(&self, call: &'static str, transition: Transition) -> Response<pb::Empty> {
        self.record(call);
        info!(call, "the game asked for a change of state");
        self.sidecar.update(|session, now| session.request_transition(transition, now));
        Response::new(pb::Empty {})
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Editor<'_>) -> T) -> T {
        self.sidecar.update(|session, _| edit(&mut session.edit()))
    }

    fn metadata(&self) -> pb::game_server::ObjectMeta {
        self.sidecar.game_server().object_meta.unwrap_or_default()
    }

    fn players<T>(&self, read: impl FnOnce(&Players) -> T) -> Result<T, CallError> {
        self.sidecar.read(|session, _| session.players().map(read))
    }

    fn players_are(&self, ids: &[&str]) -> bool {
        self.players(|players| players.ids == ids) == Ok(true)
    }
}

#[async_trait]
impl pb::sdk_server::Sdk for Service {
    type WatchGameServerStream = BoxStream<'static, Result<pb::GameServer, Status>>;

    async fn ready(&self, _: Request<pb::Empty>) -> Reply<pb::Empty> {
        Ok(self.request_transition("ready", Transition::Ready))
    }

    async fn allocate(&self, _: Request<pb::Empty>) -> Reply<pb::Empty> {
        Ok(self.request_transition("allocate", Transition::Allocate))
    }

    async fn shutdown(&self, _: Request<pb::Empty>) -> Reply<pb::Empty> {
        Ok(self.request_transition("shutdown", Transition::Shutdown))
    }

    async fn reserve(&self, request: Request<pb::Duration>) -> Reply<pb::Empty> {
        let seconds = u64::try_from(request.get_ref().seconds).ok().filter(|&seconds| seconds > 0);
        Ok(self.request_transition("reserve", Transition::Reserve(seconds.map(Duration::from_secs))))
    }

    async fn health(&self, request: Request<Streaming<pb::Empty>>) -> Reply<pb::Empty> {
        let mut pings = request.into_inner();
        while self.stop.run_until_cancelled(pings.message()).await.transpose()?.flatten().is_some() {
            self.ping();
        }
        Ok(Response::new(pb::Empty {}))
    }

    async fn get_game_server(&self, _: Request<pb::Empty>) -> Reply<pb::GameServer> {
        self.record("gameserver");
        Ok(Response::new(self.sidecar.game_server()))
    }

    async fn watch_game_server(&self, _: Request<pb::Empty>) -> Reply<Self::WatchGameServerStream> {
        Ok(Response::new(self.versions().map(|server| Ok(pb::GameServer::clone(&server))).boxed()))
    }

    async fn set_label(&self, request: Request<pb::KeyValue>) -> Reply<pb::Empty> {
        let pb::KeyValue { key, value } = request.into_inner();
        self.edit(|editor| editor.set_label(&key, &value))?;
        self.record_if("setlabel", || value == self.metadata().creation_timestamp.to_string());
        Ok(Response::new(pb::Empty {}))
    }

    async fn set_annotation(&self, request: Request<pb::KeyValue>) -> Reply<pb::Empty> {
        let pb::KeyValue { key, value } = request.into_inner();
        self.edit(|editor| editor.set_annotation(&key, &value))?;
        self.record_if("setannotation", || value == self.metadata().uid);
        Ok(Response::new(pb::Empty {}))
    }
}

#[async_trait]
impl alpha::sdk_server::Sdk for Service {
    async fn player_connect(&self, request: Request<alpha::PlayerId>) -> Reply<alpha::Bool> {
        let id = &request.get_ref().player_id;
        let bool = self.edit(|editor| editor.connect_player(id))?;
        self.record_if("playerconnect", || bool && self.players_are(&["1234"]));
        Ok(Response::new(alpha::Bool { bool }))
    }

    async fn player_disconnect(&self, request: Request<alpha::PlayerId>) -> Reply<alpha::Bool> {
        let id = &request.get_ref().player_id;
        let bool = self.edit(|editor| editor.disconnect_player(id))?;
        self.record_if("playerdisconnect", || bool && self.players_are(&[]));
        Ok(Response::new(alpha::Bool { bool }))
    }

    async fn set_player_capacity(&self, request: Request<alpha::Count>) -> Reply<alpha::Empty> {
        self.edit(|editor| editor.set_player_capacity(request.get_ref().count))?;
        self.record("setplayercapacity");
        Ok(Response::new(alpha::Empty {}))
    }

    async fn get_player_capacity(&self, _: Request<alpha::Empty>) -> Reply<alpha::Count> {
        let count = self.players(|players| players.capacity)?;
        self.record("getplayercapacity");
        Ok(Response::new(alpha::Count { count }))
    }

    async fn get_player_count(&self, _: Request<alpha::Empty>) -> Reply<alpha::Count> {
        let count = self.players(|players| players.count)?;
        self.record("getplayercount");
        Ok(Response::new(alpha::Count { count }))
    }

    async fn is_player_connected(&self, request: Request<alpha::PlayerId>) -> Reply<alpha::Bool> {
        let id = &request.get_ref().player_id;
        let bool = self.players(|players| players.ids.contains(id))?;
        self.record_if("isplayerconnected", || self.players_are(&[id]));
        Ok(Response::new(alpha::Bool { bool }))
    }

    async fn get_connected_players(&self, _: Request<alpha::Empty>) -> Reply<alpha::PlayerIdList> {
        let list = self.players(|players| players.ids.clone())?;
        self.record("getconnectedplayers");
        Ok(Response::new(alpha::PlayerIdList { list }))
    }
}

#[async_trait]
impl beta::sdk_server::Sdk for Service {
    async fn get_counter(&self, request: Request<beta::GetCounterRequest>) -> Reply<beta::Counter> {
        let name = request.into_inner().name;
        self.record("getcounter");
        Ok(counter_reply(&name, self.sidecar.read(|session, _| session.counter(&name))?))
    }

    async fn update_counter(&self, request: Request<beta::UpdateCounterRequest>) -> Reply<beta::Counter> {
        let beta::CounterUpdateRequest { name, count, capacity, count_diff: step } =
            request.into_inner().counter_update_request.ok_or_else(|| missing("counterUpdateRequest"))?;
        self.record_if("setcapacitycounter", || capacity.is_some());
        self.record_if("setcountcounter", || count.is_some());
        self.record_if("updatecounter", || step != 0);
        let update = CounterUpdate { capacity, count, step };
        Ok(counter_reply(&name, self.edit(|editor| editor.update_counter(&name, update))?))
    }

    async fn get_list(&self, request: Request<beta::GetListRequest>) -> Reply<beta::List> {
        let name = request.into_inner().name;
        self.record("getlist");
        Ok(list_reply(&name, self.sidecar.read(|session, _| session.list(&name))?))
    }

    async fn update_list(&self, request: Request<beta::UpdateListRequest>) -> Reply<beta::List> {
        let beta::UpdateListRequest { list, update_mask } = request.into_inner();
        let beta::List { name, capacity, values } = list.ok_or_else(|| missing("list"))?;
        let update = masked(capacity, values, &update_mask.ok_or_else(|| missing("update_mask"))?.paths)?;
        self.record("updatelist");
        Ok(list_reply(&name, self.edit(|editor| editor.update_list(&name, &update))?))
    }

    async fn add_list_value(&self, request: Request<beta::AddListValueRequest>) -> Reply<beta::List> {
        let beta::AddListValueRequest { name, value } = request.into_inner();
        self.record("addlistvalue");
        Ok(list_reply(&name, self.edit(|editor| editor.add_to_list(&name, &value))?))
    }

    async fn remove_list_value(&self, request: Request<beta::RemoveListValueRequest>) -> Reply<beta::List> {
        let beta::RemoveListValueRequest { name, value } = request.into_inner();
        self.record("removelistvalue");
        Ok(list_reply(&name, self.edit(|editor| editor.remove_from_list(&name, &value))?))
    }
}

/// A mask with no paths, which the Node SDK sends, means the fields that are not zero.
fn masked(capacity: i64, values: Vec<String>, paths: &[String]) -> Result<ListUpdate, CallError> {
    let is_field = |path: &str| ["name", "capacity", "values"].iter().any(|field| same_name(field, path));
    if let Some(path) = paths.iter().find(|path| !is_field(path)) {
        let path = format!("{path:?}");
        return Err(CallError::Invalid(format!(
            "A list has a name, a capacity and values, but no {path:.100}"
        )));
    }
    let takes =
        |field, is_set| if paths.is_empty() { is_set } else { paths.iter().any(|p| same_name(p, field)) };
    Ok(ListUpdate {
        capacity: takes("capacity", capacity != 0).then_some(capacity),
        values: takes("values", !values.is_empty()).then_some(values),
    })
}

fn missing(field: &str) -> CallError {
    CallError::Invalid(format!("{field} must be given"))
}

fn counter_reply(name: &str, Counter { count, capacity }: Counter) -> Response<beta::Counter> {
    Response::new(beta::Counter { name: name.into(), count, capacity })
}

fn list_reply(name: &str, List { capacity, values }: List) -> Response<beta::List> {
    Response::new(beta::List { name: name.into(), capacity, values })
}
