//! Which clusters a list or a watch covers.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use usher_allocation::{Failure, FailureKind, LabelSelector};

use crate::routing::{
    regions::Preference,
    table::{Plan, Ranked, Route, RouteTable},
};

pub struct Scope {
    pub namespace: String,
    /// None for this cluster alone.
    pub policies: Option<LabelSelector>,
    pub regions: Preference,
}

impl Scope {
    /// In the order of [`place_of`]. A cluster that is drained or has weight 0 takes no new match, but still has its
    /// old ones, so it is included.
    pub async fn routes(&self, table: &RouteTable) -> Result<Plan, Failure> {
        self.routes_by(table, |_| self.regions.clone()).await
    }

    /// For a watch that is under way, whose policies may be deleted and applied again.
    pub async fn remaining_routes(&self, table: &RouteTable) -> Result<Plan, Failure> {
        match self.routes_by(table, |known| self.regions.among(known)).await {
            Err(Failure { kind: FailureKind::NoPolicy, .. }) => Ok(Plan::new()),
            routes => routes,
        }
    }

    async fn routes_by(
        &self,
        table: &RouteTable,
        prefer: impl FnOnce(&BTreeSet<&str>) -> Preference,
    ) -> Result<Plan, Failure> {
        let Some(selector) = &self.policies else { return Ok(vec![table.direct(&self.namespace)]) };
        let all = table.selectable_routes(&self.namespace, selector).await?;
        let known = all.iter().map(|route| &*route.policy.region).collect();
        let regions = prefer(&known);
        let Ranked { tried, .. } = Ranked::new(&all, selector, &regions, 0)?;
        let ratings = regions.rate(&known)?;
        let is_allowed = |route: &&Arc<Route>| {
            selector.matches(&route.policy.labels)
                && ratings.get(&*route.policy.region).is_some_and(Result::is_ok)
        };
        // Of the policies that lead to one place, that which allocations use comes first.
        Ok(each_once(tried.into_iter().map(|(route, _)| route).chain(all.iter().filter(is_allowed).cloned())))
    }
}

/// The first route to each destination, in the order of [`place_of`].
pub fn each_once(routes: impl Iterator<Item = Arc<Route>>) -> Plan {
    let mut seen = HashSet::new();
    let mut routes: Plan = routes.filter(|route| seen.insert(route.policy.destination)).collect();
    routes.sort_by(|a, b| place_of(a).cmp(&place_of(b)));
    routes
}

/// The same on every replica, so that any of them can give a list's next page.
pub fn place_of(route: &Route) -> (&str, u64) {
    (&route.policy.cluster, route.policy.destination)
}
