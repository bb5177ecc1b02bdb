//! Each role's part of the status page.

use std::sync::Arc;

use usher_allocation::Allocator;
use usher_api::FleetAutoscaler;
use usher_kube::ObjectKey;

use crate::{
    admin::{
        Admin, Expiries,
        status::{Autoscaler, Fleet},
    },
    controllers::Controllers,
    routing::Router,
    tls::Expiry,
};

pub fn report_routing(admin: &Admin, router: &Router) {
    let (shown, listed) = (router.clone(), router.clone());
    admin.report(move |status| status.allocation = Some(shown.overview()));
    admin.search_with(router.clone());
    admin.certificates("policy", move || named(listed.expiries()));
}

pub fn report_indexed_fleets(admin: &Admin, allocator: Allocator) {
    admin.report(move |status| {
        let fleet = |&(ref key, [ready, allocated]): &(ObjectKey, [i32; 2])| Fleet {
            ready,
            allocated,
            ..fleet_named(key)
        };
        status.fleets = allocator.census().iter().map(fleet).collect();
    });
}

pub fn report_controllers(admin: &Admin, controllers: &Arc<Controllers>) {
    let (shown, listed) = (controllers.clone(), controllers.clone());
    admin.report(move |status| {
        status.controllers = Some(if shown.is_leading() { "leads" } else { "stands by" }.to_owned());
        status.fleets = shown.map_fleets(fleet);
        let explained = |object: &Arc<_>| autoscaler(object, shown.explanation(object));
        status.autoscalers = shown.autoscalers().iter().map(explained).collect();
    });
    admin.certificates("autoscaler", move || named(listed.expiries()));
}

fn named(expiries: Vec<(ObjectKey, Vec<Expiry>)>) -> Expiries {
    expiries.into_iter().map(|(key, expiries)| (key.to_string(), expiries)).collect()
}

fn fleet_named(key: &ObjectKey) -> Fleet {
    Fleet { namespace: key.namespace.to_string(), name: key.name.to_string(), ..Fleet::default() }
}

fn fleet(object: &usher_api::Fleet) -> Fleet {
    Fleet {
        ready: object.status.ready_replicas,
        allocated: object.status.allocated_replicas,
        desired: Some(object.spec.replicas),
        condition: object.into(),
        ..fleet_named(&ObjectKey::of(object))
    }
}

fn autoscaler(object: &FleetAutoscaler, demand: Option<String>) -> Autoscaler {
    let (key, status) = (ObjectKey::of(object), &object.status);
    let state = match (status.able_to_scale, status.scaling_limited) {
        (false, _) => "unable",
        (true, true) => "limited",
        (true, false) => "able",
    };
    Autoscaler {
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        fleet: object.spec.fleet_name.clone(),
        policy: status.last_applied_policy.clone(),
        desired: status.desired_replicas,
        state: state.to_owned(),
        demand,
    }
}
