//! The Fleets of every cluster, as their reports give them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use usher_api::demand::FleetReport;
use usher_kube::ObjectKey;

use crate::routing::{
    report::{Fleets, MAX_FLEETS},
    table::{Route, RouteTable},
    upstream::Upstream,
};

#[derive(Clone, Debug)]
pub struct ReportedFleet {
    pub cluster: Arc<str>,
    pub namespace: String,
    pub is_local: bool,
    /// Its cluster has stopped reporting.
    pub is_stale: bool,
    pub report: Arc<FleetReport>,
}

/// What the reports of all clusters say.
pub struct Reports<'a> {
    table: &'a RouteTable,
    routes: &'a [Arc<Route>],
}

impl<'a> Reports<'a> {
    pub fn new(table: &'a RouteTable, routes: &'a [Arc<Route>]) -> Self {
        Self { table, routes }
    }

    /// What the policies call this cluster, or else what it calls itself.
    pub fn local_name(&self) -> &Arc<str> {
        let local = self.routes.iter().find(|route| matches!(route.upstream, Upstream::Local(_)));
        local.map_or(self.table.local().name(), |route| &route.policy.cluster)
    }

    /// Each once, though policies in several namespaces may lead to it.
    pub fn fleets(&self) -> Vec<ReportedFleet> {
        let mut reports = BTreeMap::new();
        for (namespace, fleets) in self.table.local().all_fleets() {
            reports.insert((true, self.local_name(), namespace.to_string()), (false, fleets));
        }
        for route in self.routes {
            if let Upstream::Remote(_, report) = &route.upstream
                && let Some(fleets) = report.fleets()
            {
                let place = (false, &route.policy.cluster, route.namespace().to_owned());
                reports.insert(place, (!report.is_current(), fleets));
            }
        }
        let mut all = Vec::new();
        for ((is_local, cluster, namespace), (is_stale, fleets)) in reports {
            all.extend(fleets.values().map(|report| ReportedFleet {
                cluster: cluster.clone(),
                namespace: namespace.clone(),
                is_local,
                is_stale,
                report: report.clone(),
            }));
        }
        all
    }

    /// The remote clusters whose Fleets are not known.
    pub fn unreported(&self) -> Vec<String> {
        let is_silent =
            |route: &&Arc<Route>| !matches!(route.upstream, Upstream::Local(_)) && route.fleets().is_none();
        let names: BTreeSet<_> =
            self.routes.iter().filter(is_silent).map(|route| &route.policy.cluster).collect();
        names.into_iter().map(ToString::to_string).collect()
    }

    /// Whether every cluster that a request in its namespace can reach is known to have no such Fleet.
    pub fn is_nowhere(&self, fleet: &ObjectKey) -> bool {
        let routes = self.routes.iter().filter(|route| route.policy.key.namespace == fleet.namespace);
        let mut reports: Vec<_> = routes.map(|route| route.fleets()).collect();
        // A front door may have no Fleets to list.
        let local = self.table.local().fleets(&fleet.namespace);
        if local.is_some() || reports.is_empty() {
            reports.push(local);
        }
        reports.iter().all(|fleets| lacks(fleets.as_ref(), &fleet.name))
    }

    /// Whether the cluster that `route` leads to is known to have no such Fleet. Only a direct request says in
    /// which namespace.
    pub fn is_not_at(&self, route: &Route, fleet: &ObjectKey) -> bool {
        let fleets = if fleet.namespace.is_empty() {
            route.fleets()
        } else {
            self.table.local().fleets(&fleet.namespace)
        };
        lacks(fleets.as_ref(), &fleet.name)
    }
}

fn lacks(fleets: Option<&Fleets>, name: &str) -> bool {
    fleets.is_some_and(|fleets| fleets.len() < MAX_FLEETS && !fleets.contains_key(name))
}
