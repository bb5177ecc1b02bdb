//! A request from flags. The gateway validates it, so that there is one set of rules.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::bail;
use usher_api::keys;

use super::file;
use crate::wire::pb::allocation::{
    AllocationRequest, CounterAction, CounterSelector, GameServerSelector, LabelSelector, ListAction,
    ListSelector, MetaPatch, MultiClusterSetting, allocation_request::SchedulingStrategy,
    game_server_selector::GameServerState,
};

type Pair = (String, String);
type Amount = (String, i64);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to look for servers, or for policies [default: the file's, or default]
    #[arg(short, long)]
    namespace: Option<String>,

    /// Route by the namespace's allocation policies
    #[arg(long)]
    multi_cluster: bool,

    /// Route only by the policies that have this label. Implies --multi-cluster
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    policy_label: Vec<Pair>,

    /// Read the request from JSON or YAML: a REST body or a GameServerAllocation. - is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with_all = ["conditions", "wanted"])]
    file: Option<PathBuf>,

    #[command(flatten)]
    conditions: Conditions,

    #[command(flatten)]
    wanted: Wanted,
}

/// The flags of `usher servers`.
#[derive(clap::Args)]
#[group(skip)]
pub struct Selection {
    /// Where the policies are, or with --local the servers
    #[arg(short, long, default_value = "default")]
    namespace: String,

    /// Only the gateway's own cluster, which is also the default where there is no policy
    #[arg(long)]
    local: bool,

    /// Only the clusters of the policies that have this label
    #[arg(long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair, conflicts_with = "local")]
    policy_label: Vec<Pair>,

    /// Only servers in one of these states [default: any]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    state: Vec<State>,

    #[command(flatten)]
    conditions: Conditions,
}

#[derive(clap::Args)]
#[group(id = "conditions", multiple = true)]
struct Conditions {
    /// Only a server of this Fleet
    #[arg(long, value_name = "NAME")]
    fleet: Option<String>,

    /// Only a server that has this label
    #[arg(short, long, value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    label: Vec<Pair>,

    /// Only a server whose counter has at least this much room [default N: 1]
    #[arg(long, value_name = "COUNTER[=N]", value_parser = amount)]
    counter_room: Vec<Amount>,

    /// Only a server whose list has at least this much room [default N: 1]
    #[arg(long, value_name = "LIST[=N]", value_parser = amount)]
    list_room: Vec<Amount>,

    /// Only a server whose list holds this value
    #[arg(long, value_name = "LIST=VALUE", value_parser = pair)]
    list_contains: Vec<Pair>,
}

#[derive(clap::Args)]
#[group(id = "wanted", multiple = true)]
struct Wanted {
    /// The states to try, in order: allocated,ready fills a running server before it starts another
    #[arg(long, value_delimiter = ',', ignore_case = true, default_value = "ready")]
    state: Vec<State>,

    /// Whether to fill busy nodes first, or to spread out
    #[arg(long, ignore_case = true, default_value = "packed")]
    scheduling: Scheduling,

    /// Set a label on the server
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set_label: Vec<Pair>,

    /// Set an annotation on the server
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    set_annotation: Vec<Pair>,

    /// Raise a counter of the server [default N: 1]
    #[arg(long, value_name = "COUNTER[=N]", value_parser = amount)]
    increment: Vec<Amount>,

    /// Lower a counter of the server [default N: 1]
    #[arg(long, value_name = "COUNTER[=N]", value_parser = amount)]
    decrement: Vec<Amount>,

    /// Add a value to a list of the server
    #[arg(long, value_name = "LIST=VALUE", value_parser = pair)]
    list_add: Vec<Pair>,

    /// Remove a value from a list of the server
    #[arg(long, value_name = "LIST=VALUE", value_parser = pair)]
    list_remove: Vec<Pair>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum State {
    Ready = GameServerState::Ready as isize,
    Allocated = GameServerState::Allocated as isize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scheduling {
    Packed = SchedulingStrategy::Packed as isize,
    Distributed = SchedulingStrategy::Distributed as isize,
}

fn pair(text: &str) -> Result<Pair, &'static str> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().to_owned(), value.to_owned())),
        _ => Err("expected a name, '=' and a value"),
    }
}

fn amount(text: &str) -> Result<Amount, &'static str> {
    let (name, number) = text.split_once('=').unwrap_or((text, "1"));
    match (name.trim(), number.trim().parse()) {
        (name, Ok(number @ 0..)) if !name.is_empty() => Ok((name.to_owned(), number)),
        _ => Err("expected a name, or a name, '=' and a whole number"),
    }
}

/// The request can hold one value for a name, and dropping the other would change what was asked.
fn unique<V>(
    flags: &str,
    entries: impl IntoIterator<Item = (String, V)>,
) -> anyhow::Result<BTreeMap<String, V>> {
    let mut map = BTreeMap::new();
    for (name, value) in entries {
        if map.contains_key(&name) {
            bail!("{name:?} is given twice in {flags}");
        }
        map.insert(name, value);
    }
    Ok(map)
}

impl Args {
    pub fn build(&self) -> anyhow::Result<AllocationRequest> {
        let mut request =
            self.file.as_deref().map_or_else(|| self.wanted.request(&self.conditions), file::read)?;
        if let Some(namespace) = &self.namespace {
            request.namespace.clone_from(namespace);
        } else if request.namespace.is_empty() {
            request.namespace = "default".into();
        }
        if self.multi_cluster || !self.policy_label.is_empty() {
            let setting = request.multi_cluster_setting.get_or_insert_default();
            setting.enabled = true;
            if !self.policy_label.is_empty() {
                let match_labels = unique("--policy-label", self.policy_label.clone())?;
                setting.policy_selector = Some(LabelSelector { match_labels });
            }
        }
        Ok(request)
    }
}

impl Selection {
    /// Also returns whether any state will do.
    pub fn build(&self) -> anyhow::Result<(AllocationRequest, bool)> {
        let match_labels = unique("--policy-label", self.policy_label.clone())?;
        let policy_selector = (!match_labels.is_empty()).then_some(LabelSelector { match_labels });
        let states = if self.state.is_empty() { &[State::Allocated][..] } else { &self.state };
        let request = AllocationRequest {
            namespace: self.namespace.clone(),
            multi_cluster_setting: Some(MultiClusterSetting { enabled: !self.local, policy_selector }),
            game_server_selectors: self.conditions.selectors(states)?,
            ..AllocationRequest::default()
        };
        Ok((request, self.state.is_empty()))
    }
}

impl Conditions {
    /// One for each of `states`.
    fn selectors(&self, states: &[State]) -> anyhow::Result<Vec<GameServerSelector>> {
        let fleet = self.fleet.clone().map(|fleet| (keys::FLEET.to_owned(), fleet));
        let with_room = |(name, room): &Amount| {
            (name.clone(), CounterSelector { min_available: *room, ..CounterSelector::default() })
        };
        let mut lists = BTreeMap::<_, ListSelector>::new();
        for (name, room) in unique("--list-room", self.list_room.clone())? {
            lists.entry(name).or_default().min_available = room;
        }
        for (name, value) in unique("--list-contains", self.list_contains.clone())? {
            lists.entry(name).or_default().contains_value = value;
        }
        let selector = GameServerSelector {
            match_labels: unique("--fleet and --label", self.label.iter().cloned().chain(fleet))?,
            counters: unique("--counter-room", self.counter_room.iter().map(with_room))?,
            lists,
            ..GameServerSelector::default()
        };
        let in_state =
            |&state: &State| GameServerSelector { game_server_state: state as i32, ..selector.clone() };
        Ok(states.iter().map(in_state).collect())
    }
}

impl Wanted {
    fn request(&self, conditions: &Conditions) -> anyhow::Result<AllocationRequest> {
        Ok(AllocationRequest {
            game_server_selectors: conditions.selectors(&self.state)?,
            scheduling: self.scheduling as i32,
            metadata: Some(MetaPatch {
                labels: unique("--set-label", self.set_label.clone())?,
                annotations: unique("--set-annotation", self.set_annotation.clone())?,
            }),
            counters: self.counter_actions()?,
            lists: self.list_actions(),
            ..AllocationRequest::default()
        })
    }

    fn counter_actions(&self) -> anyhow::Result<BTreeMap<String, CounterAction>> {
        let mut actions = Vec::new();
        for (action, amounts) in [("Increment", &self.increment), ("Decrement", &self.decrement)] {
            let by =
                |amount| CounterAction { action: Some(action.into()), amount: Some(amount), capacity: None };
            actions.extend(amounts.iter().map(|(name, amount)| (name.clone(), by(*amount))));
        }
        unique("--increment and --decrement", actions)
    }

    fn list_actions(&self) -> BTreeMap<String, ListAction> {
        let mut lists = BTreeMap::<_, ListAction>::new();
        for (name, value) in &self.list_add {
            lists.entry(name.clone()).or_default().add_values.push(value.clone());
        }
        for (name, value) in &self.list_remove {
            lists.entry(name.clone()).or_default().delete_values.push(value.clone());
        }
        lists
    }
}
