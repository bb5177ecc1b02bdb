//! Starts the gateway, the controllers and the extensions.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context as _;
use futures::FutureExt as _;
use usher_kube::{Lease, ObjectKey};

use super::{
    Context,
    config::{ControllersConfig, ExtensionsConfig, GatewayConfig, LeaderElection, Roles},
    status,
};
use crate::{
    controllers::Controllers,
    extensions::{Extensions, Registration, admission::Rules},
    gateway::{Access, Gateway, RulesFile},
    routing::{self, Router, Tls},
    tls::{Clients, ServerTls},
};

/// Agones' own, so that its controller and usher's never lead at once.
const LEASE: &str = "agones-controller-lock";
const LEASE_NAMESPACE: &str = "agones-system";
/// How long shutdown waits for undos and revocations that are still pending after the drain.
const FLUSH: Duration = Duration::from_secs(5);

pub async fn start(roles: Roles, context: &Context) -> anyhow::Result<()> {
    // Every role reads its files before any role binds a port.
    let gateway = roles.gateway.map(GatewayRole::load).transpose()?;
    let extensions = roles.extensions.map(ExtensionsRole::load).transpose()?;
    let controllers = roles.controllers;

    context.serve_admin(roles.admin_address, roles.expose_status).await.context("--admin-listen")?;
    let all = [
        ("Gateway", gateway.is_some()),
        ("Controllers", controllers.is_some()),
        ("Extensions", extensions.is_some()),
    ];
    let names: Vec<_> = all.into_iter().filter_map(|(name, runs)| runs.then_some(name)).collect();
    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        roles = format!("[{}]", names.join(", ")),
        "starting"
    );

    let router = (gateway.is_some() || extensions.is_some()).then(|| start_router(roles.routing, context));
    if let Some(router) = &router {
        status::report_routing(&context.admin, router);
        // The controllers report Fleets in more detail, from their own cache.
        if controllers.is_none() {
            status::report_indexed_fleets(&context.admin, router.allocator().clone());
        }
    }
    if let Some((gateway, router)) = gateway.zip(router.clone()) {
        gateway.start(context, router).await?;
    }
    if let Some(controllers) = controllers {
        start_controllers(controllers, context);
    }
    if let Some((extensions, router)) = extensions.zip(router) {
        extensions.start(context, router).await?;
    }
    context.shutdown.mark_started();
    Ok(())
}

fn start_router(settings: routing::Settings, context: &Context) -> Router {
    let router = Router::start(
        &context.cluster,
        settings,
        Arc::new(Tls),
        &context.meter,
        context.shutdown.stop.clone(),
    );
    let (checked, flushed) = (router.clone(), router.clone());
    context.admin.ready_when("allocation", move || checked.readiness());
    context.shutdown.after_drain(async move { flushed.flush(FLUSH).await });
    router
}

fn start_controllers(config: ControllersConfig, context: &Context) {
    let lease = config.election.map(|LeaderElection { namespace, lease_duration }| {
        let key = ObjectKey::new(namespace.as_deref().unwrap_or(LEASE_NAMESPACE), LEASE);
        let lease = Lease::new(&context.cluster, key, lease_duration);
        if namespace.is_some() { lease } else { lease.or_in_namespace("default") }
    });
    let controllers = Arc::new(Controllers::start(&context.cluster, config.settings, &context.meter));
    let (probed, stop) = (controllers.clone(), context.shutdown.stop.clone());
    context.admin.ready_when("controllers", move || probed.readiness());
    status::report_controllers(&context.admin, &controllers);
    context.supervisor.spawn("controllers", async move { controllers.run(lease, &stop).await });
}

struct GatewayRole {
    config: GatewayConfig,
    tls: Option<ServerTls>,
    rules: Option<RulesFile>,
}

impl GatewayRole {
    fn load(config: GatewayConfig) -> anyhow::Result<Self> {
        let open = |path: &PathBuf| {
            RulesFile::open(path).with_context(|| format!("--access-rules {}", path.display()))
        };
        let rules = config.access_rules.as_ref().map(open).transpose()?;
        let clients = config.client_ca_dir.as_deref().map_or(Clients::Anyone, Clients::TrustedBy);
        let tls = config.tls_dir.as_ref().map(|directory| ServerTls::load(directory, clients)).transpose();
        let tls = tls.context("--tls-dir and --client-ca-dir (`usher certs` can make both)")?;
        Ok(Self { config, tls, rules })
    }

    async fn start(self, context: &Context, router: Router) -> anyhow::Result<()> {
        let (meter, draining, stop) = (&context.meter, &context.shutdown.draining, &context.shutdown.stop);
        let access = self.rules.zip(self.tls.clone()).map_or_else(Access::default, |(rules, tls)| {
            let (access, follow) = Access::enforce(rules, tls, meter);
            context
                .supervisor
                .spawn("access rules", stop.clone().run_until_cancelled_owned(follow).map(drop));
            access
        });
        let gateway = Gateway::new(
            router,
            access,
            self.config.unallocated_status,
            meter,
            draining.clone(),
            stop.clone(),
        );
        for (name, address, protocols) in self.config.listeners {
            let gateway = gateway.clone();
            let handler = move |request| gateway.clone().answer(request, protocols);
            context.listen(name, address, self.tls.clone(), handler).await.context("--listen")?;
        }
        Ok(())
    }
}

struct ExtensionsRole {
    config: ExtensionsConfig,
    tls: ServerTls,
}

impl ExtensionsRole {
    fn load(config: ExtensionsConfig) -> anyhow::Result<Self> {
        // The API server shows its certificate only on aggregated calls, so each call is checked for itself.
        let tls = ServerTls::load(&config.tls_dir, Clients::Identified);
        let tls = tls.context("--extensions-tls-dir (or leave extensions out of --roles)")?;
        Ok(Self { config, tls })
    }

    async fn start(self, context: &Context, router: Router) -> anyhow::Result<()> {
        let rules = Rules { gates: context.gates, port_ranges: self.config.port_ranges };
        let extensions = Arc::new(Extensions::start(&context.cluster, router, rules, &context.meter));
        let (probed, shown) = (extensions.clone(), extensions.clone());
        context.admin.certificates("kubernetes", move || vec![("front-proxy".to_owned(), shown.expiries())]);
        let registration = Registration::follow(&context.cluster);
        context.admin.certificates("webhook", move || registration.expiries());
        context.admin.ready_when("extensions", move || probed.readiness());
        let handler = move |request| {
            let extensions = extensions.clone();
            async move { extensions.answer(request).await }
        };
        context
            .listen("extensions", self.config.address, Some(self.tls), handler)
            .await
            .context("--extensions-listen")?;
        Ok(())
    }
}
