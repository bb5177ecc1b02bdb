//! `AllocationRequest`. As in Agones, an enum number that is not listed reads as the enum's first value.

use std::collections::BTreeMap;

use usher_allocation::{
    Cause, CounterAction, CounterSelector, Expression, LabelSelector, ListAction, ListSelector, Metadata,
    Operator, Order, PlayerSelector, Priority, PriorityKind, Request, Scheduling, Selector, Step,
    ValidRequest, Violation, WantedState,
};
use usher_api::syntax;

use super::{Envelope, MultiClusterSetting};
use crate::wire::pb::allocation::{
    self as pb, allocation_request::SchedulingStrategy, game_server_selector::GameServerState,
    label_match_expressions::Operator as PbOperator, priority,
};

pub fn read_request(message: pb::AllocationRequest) -> Result<Envelope, Violation> {
    let scheduling = match message.scheduling() {
        SchedulingStrategy::Packed => Scheduling::Packed,
        SchedulingStrategy::Distributed => Scheduling::Distributed,
    };
    let pb::MetaPatch { labels, annotations } = message.metadata.or(message.meta_patch).unwrap_or_default();
    let mut request = Request::new(message.game_server_selectors.into_iter().map(read_selector));
    request.preferred = message.preferred_game_server_selectors.into_iter().map(read_selector).collect();
    request.required = message.required_game_server_selector.map(read_selector).unwrap_or_default();
    request.scheduling = scheduling;
    request.priorities = message.priorities.into_iter().map(read_priority).collect();
    request.metadata = Metadata { labels, annotations };
    request.counters = message.counters.into_iter().map(read_counter_action).collect::<Result<_, _>>()?;
    request.lists = map_values(message.lists, |pb::ListAction { add_values, capacity, delete_values }| {
        ListAction { add_values, capacity, delete_values }
    });
    let multi_cluster = message.multi_cluster_setting.map(|setting| MultiClusterSetting {
        enabled: setting.enabled,
        policy_selector: LabelSelector {
            match_labels: setting.policy_selector.unwrap_or_default().match_labels,
            match_expressions: Vec::new(),
        },
    });
    let namespace = message.namespace.trim();
    if !namespace.is_empty() {
        syntax::dns_label(namespace).map_err(|rule| Violation::new("namespace", Cause::Invalid, rule))?;
    }
    Ok(Envelope { namespace: namespace.to_owned(), multi_cluster, request })
}

/// [`write_request`], for a cluster that may run Agones. Selectors and metadata go in their older fields too.
pub fn write_forward(
    namespace: &str,
    request: &ValidRequest,
    extra_label: (&str, String),
) -> pb::AllocationRequest {
    let mut message = write_request(namespace, request);
    message.metadata.get_or_insert_default().labels.insert(extra_label.0.to_owned(), extra_label.1);
    message.meta_patch.clone_from(&message.metadata);
    message.preferred_game_server_selectors.clone_from(&message.game_server_selectors);
    message.required_game_server_selector = message.preferred_game_server_selectors.pop();
    message
}

/// The request for another cluster, which is not to route it further.
pub fn write_request(namespace: &str, request: &ValidRequest) -> pb::AllocationRequest {
    let Metadata { labels, annotations } = request.metadata.clone();
    pb::AllocationRequest {
        namespace: namespace.to_owned(),
        multi_cluster_setting: Some(pb::MultiClusterSetting::default()),
        game_server_selectors: request.selectors.iter().cloned().map(write_selector).collect(),
        scheduling: match request.scheduling {
            Scheduling::Packed => SchedulingStrategy::Packed,
            Scheduling::Distributed => SchedulingStrategy::Distributed,
        }
        .into(),
        metadata: Some(pb::MetaPatch { labels, annotations }),
        priorities: request.priorities.iter().map(write_priority).collect(),
        counters: map_values(request.counters.clone(), |CounterAction { action, amount, capacity }| {
            pb::CounterAction { action: action.map(|step| step.to_string()), amount, capacity }
        }),
        lists: map_values(request.lists.clone(), |ListAction { add_values, capacity, delete_values }| {
            pb::ListAction { add_values, capacity, delete_values }
        }),
        ..pb::AllocationRequest::default()
    }
}

fn read_selector(message: pb::GameServerSelector) -> Selector {
    let (mut selector, players) = (Selector::default(), message.players.unwrap_or_default());
    selector.game_server_state = match message.game_server_state() {
        GameServerState::Ready => WantedState::Ready,
        GameServerState::Allocated => WantedState::Allocated,
    };
    selector.match_labels = message.match_labels;
    selector.match_expressions = message.match_expressions.into_iter().map(read_expression).collect();
    // Numbers from 2^63 up become negative, which validation then refuses.
    selector.players = PlayerSelector {
        min_available: players.min_available.cast_signed(),
        max_available: players.max_available.cast_signed(),
    };
    selector.counters = map_values(message.counters, |bounds| {
        let pb::CounterSelector { min_count, max_count, min_available, max_available } = bounds;
        CounterSelector { min_count, max_count, min_available, max_available }
    });
    selector.lists =
        map_values(message.lists, |pb::ListSelector { contains_value, min_available, max_available }| {
            ListSelector { contains_value, min_available, max_available }
        });
    selector
}

fn write_selector(selector: Selector) -> pb::GameServerSelector {
    let PlayerSelector { min_available, max_available } = selector.players;
    pb::GameServerSelector {
        game_server_state: match selector.game_server_state {
            WantedState::Ready => GameServerState::Ready,
            WantedState::Allocated => GameServerState::Allocated,
        }
        .into(),
        match_labels: selector.match_labels,
        match_expressions: selector.match_expressions.into_iter().map(write_expression).collect(),
        players: (min_available != 0 || max_available != 0).then(|| pb::PlayerSelector {
            min_available: min_available.cast_unsigned(),
            // Agones refuses a minimum that has no maximum.
            max_available: if max_available == 0 { i64::MAX } else { max_available }.cast_unsigned(),
        }),
        counters: map_values(selector.counters, |bounds| {
            let CounterSelector { min_count, max_count, min_available, max_available } = bounds;
            pb::CounterSelector { min_count, max_count, min_available, max_available }
        }),
        lists: map_values(selector.lists, |ListSelector { contains_value, min_available, max_available }| {
            pb::ListSelector { contains_value, min_available, max_available }
        }),
    }
}

fn read_expression(expression: pb::LabelMatchExpressions) -> Expression {
    let operator = match expression.operator() {
        PbOperator::In => Operator::In,
        PbOperator::NotIn => Operator::NotIn,
        PbOperator::Exists => Operator::Exists,
        PbOperator::DoesNotExist => Operator::DoesNotExist,
    };
    Expression { key: expression.key, operator, values: expression.values }
}

fn write_expression(Expression { key, operator, values }: Expression) -> pb::LabelMatchExpressions {
    let operator = match operator {
        Operator::In => PbOperator::In,
        Operator::NotIn => PbOperator::NotIn,
        Operator::Exists => PbOperator::Exists,
        Operator::DoesNotExist => PbOperator::DoesNotExist,
    };
    pb::LabelMatchExpressions { key, operator: operator.into(), values }
}

fn read_priority(priority: pb::Priority) -> Priority {
    Priority {
        kind: match priority.r#type() {
            priority::Type::Counter => PriorityKind::Counter,
            priority::Type::List => PriorityKind::List,
        },
        order: match priority.order() {
            priority::Order::Ascending => Order::Ascending,
            priority::Order::Descending => Order::Descending,
        },
        key: priority.key,
    }
}

fn write_priority(priority: &Priority) -> pb::Priority {
    let kind = match priority.kind {
        PriorityKind::Counter => priority::Type::Counter,
        PriorityKind::List => priority::Type::List,
    };
    let order = match priority.order {
        Order::Ascending => priority::Order::Ascending,
        Order::Descending => priority::Order::Descending,
    };
    pb::Priority { r#type: kind.into(), key: priority.key.clone(), order: order.into() }
}

fn read_counter_action(
    (name, action): (String, pb::CounterAction),
) -> Result<(String, CounterAction), Violation> {
    let step = action.action.map(|word| {
        let is_meant = |step: &Step| <&str>::from(step).eq_ignore_ascii_case(word.trim());
        [Step::Increment, Step::Decrement].into_iter().find(is_meant).ok_or_else(|| {
            let field = format!("spec.counters[{}].action", &name[..name.floor_char_boundary(80)]);
            Violation::new(field, Cause::NotSupported, "must be Increment or Decrement")
        })
    });
    let action =
        CounterAction { action: step.transpose()?, amount: action.amount, capacity: action.capacity };
    Ok((name, action))
}

pub fn map_values<V, W>(map: BTreeMap<String, V>, convert: impl Fn(V) -> W) -> BTreeMap<String, W> {
    map.into_iter().map(|(key, value)| (key, convert(value))).collect()
}
