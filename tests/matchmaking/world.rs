//! Two regions, and a matchmaker that calls the first.

use std::process::Command;

use http::HeaderMap;
use rig::{
    Client, Code, Context, Launch, Namespace, Output, Pki, Refusal, Reply, Request, Result, TcpProxy, Usher,
    Value, ensure, eventually, fixtures, json, run,
};
use tokio_util::task::AbortOnDropHandle;

pub const USHER: &str = env!("CARGO_BIN_EXE_usher");
/// Only a test that fails waits this long.
pub const LONG_WAIT_MS: u32 = 120_000;

/// The front door is in `eu`, and its policies prefer `us`.
pub struct World {
    pub eu: Namespace,
    pub us: Namespace,
    pub door: Usher,
    pub remote: Usher,
    /// Between the two gateways.
    pub link: TcpProxy,
}

impl World {
    pub async fn start(eu: Namespace) -> Result<Self> {
        Self::start_with(eu, |door| door).await
    }

    pub async fn start_with(eu: Namespace, door: impl FnOnce(Launch) -> Launch) -> Result<Self> {
        let us = eu.elsewhere().await?;
        Self::between(eu, us, door).await
    }

    pub async fn between(eu: Namespace, us: Namespace, door: impl FnOnce(Launch) -> Launch) -> Result<Self> {
        let remote = Usher::gateway(us.plane()).flag("--cluster-name", "us").start().await?;
        let link = TcpProxy::start(&[remote.address()])?;
        let ping = json!({"metadata": {"annotations": {"usher.dev/ping": "ping.us.example:50000, https://ping.us.example"}}});
        let to_us =
            fixtures::merged(fixtures::remote_policy("us", 1, 100, us.name(), &[link.address()]), &ping);
        let here = fixtures::local_policy("eu", 2, 100, eu.name());
        eu.create_all(vec![fixtures::client_secret(Pki::shared()), to_us, here]).await?;
        let door = door(Usher::gateway(eu.plane()).flag("--cluster-name", "eu")).start().await?;
        let world = Self { eu, us, door, remote, link };
        world.await_health("us", "HEALTHY").await?;
        Ok(world)
    }

    pub fn region(&self, name: &str) -> &Namespace {
        if name == "eu" { &self.eu } else { &self.us }
    }

    /// Gives each region a Fleet `arena` that says it can grow, as its autoscaler would.
    pub async fn add_fleets(&self) -> Result {
        let growth = json!({"metadata": {"annotations": {"usher.dev/growth": r#"{"maxReplicas": 20}"#}}});
        let fleet = fixtures::merged(fixtures::fleet("arena", 0), &growth);
        tokio::try_join!(self.eu.create(&fleet), self.us.create(&fleet)).map(drop)
    }

    /// Adds Ready servers called `REGION-FLEET-N`, and waits until the front door can see that they match.
    pub async fn stock(&self, region: &str, fleet: &str, count: usize, change: &Value) -> Result {
        for index in 0..count {
            self.add(region, fleet, index, change).await?;
        }
        eventually("the gateway sees the servers", || async {
            let explained =
                self.call("explain", &self.ask(fleet, &json!({"regions": [region]})), &[]).await?;
            let counts = &explained["plan"][0]["selectors"][0];
            let of_fleet = counts["servers"].as_u64().zip(counts["clauses"][0]["ruledOut"].as_u64());
            ensure!(
                of_fleet.is_some_and(|(all, others)| all - others >= count as u64),
                "it sees {explained}"
            );
            Ok(())
        })
        .await
    }

    /// Adds one, and returns its name.
    pub async fn add(&self, region: &str, fleet: &str, index: usize, change: &Value) -> Result<String> {
        let name = format!("{region}-{fleet}-{index}");
        let named =
            fixtures::merged(fixtures::fleet_server(fleet, index), &json!({"metadata": {"name": name}}));
        self.region(region).create(&fixtures::merged(named, change)).await?;
        Ok(name)
    }

    /// A `usher.v1` request for a server of `fleet`, by policy, with `more` merged in.
    pub fn ask(&self, fleet: &str, more: &Value) -> Value {
        let request = json!({
            "namespace": self.eu.name(),
            "multiClusterSetting": {"enabled": true},
            "gameServerSelectors": [{"matchLabels": {"agones.dev/fleet": fleet}}],
        });
        fixtures::merged(json!({ "request": request }), more)
    }

    /// The same as Agones' request.
    pub fn stock_request(&self, fleet: &str) -> Request {
        Request::routed(self.eu.name(), fleet)
    }

    pub async fn call(
        &self,
        route: &str,
        body: &Value,
        headers: &[(&'static str, &str)],
    ) -> Result<Value, Refusal> {
        call(&self.door.rest(), route, body, headers).await
    }

    pub async fn allocate(&self, fleet: &str, more: &Value) -> Result<Value, Refusal> {
        self.call("allocate", &self.ask(fleet, more), &[]).await
    }

    /// Sends a request, and returns once it is the `nth` to wait.
    pub async fn waiter(
        &self,
        nth: u32,
        fleet: &str,
        more: &Value,
    ) -> Result<AbortOnDropHandle<Result<Value, Refusal>>> {
        let (client, body) =
            (self.door.rest(), self.ask(fleet, &fixtures::merged(json!({"waitMs": LONG_WAIT_MS}), more)));
        let waiter =
            AbortOnDropHandle::new(tokio::spawn(async move { call(&client, "allocate", &body, &[]).await }));
        self.await_waiting(nth).await?;
        Ok(waiter)
    }

    pub async fn await_waiting(&self, count: u32) -> Result {
        eventually(&format!("{count} requests wait"), || async {
            let waiting = self.door.metrics().await?.sum("usher_requests_waiting", &[]);
            ensure!(waiting == f64::from(count), "{waiting} do");
            Ok(())
        })
        .await
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        let (http, origin) = self.door.rest().transport();
        let url = format!("https://{}{path}", origin.authority().context("an origin")?);
        Reply::to(&http, http::Request::get(url).body("")?).await
    }

    pub async fn await_health(&self, region: &str, health: &str) -> Result<Value> {
        eventually(&format!("{region} is {health}"), || async {
            let listed = self.get(&format!("/v1/regions?namespace={}", self.eu.name())).await?.json()?;
            let found =
                listed["regions"].as_array().into_iter().flatten().find(|each| each["name"] == region);
            found
                .filter(|found| found["health"] == health)
                .cloned()
                .with_context(|| format!("it lists {listed}"))
        })
        .await
    }

    /// Runs `usher allocate` or `usher explain` against the front door.
    pub async fn command(&self, line: &str) -> Result<Output> {
        let (pki, mut command) = (Pki::shared(), Command::new(USHER));
        command.args(line.split_whitespace()).args(["-n", self.eu.name()]);
        command.env("USHER_ENDPOINT", self.door.address().to_string()).env("USHER_CACERT", &pki.ca.file);
        run(
            command.env("USHER_CERT", pki.client.certificate_file()).env("USHER_KEY", pki.client.key_file()),
            "",
        )
        .await
    }
}

/// Posts to a route of `usher.v1`.
pub async fn call(
    client: &Client,
    route: &str,
    body: &Value,
    headers: &[(&'static str, &str)],
) -> Result<Value, Refusal> {
    let headers: HeaderMap =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    let reply =
        client.post(&format!("/v1/{route}"), headers, body.to_string()).await.expect("the gateway answers");
    let body = reply.json().expect("a JSON reply");
    if reply.status.is_success() {
        assert!(reply.headers.contains_key("usher-cluster"), "every success names its cluster");
        return Ok(body);
    }
    Err(Refusal {
        code: Code::from_i32(body["code"].as_i64().unwrap().try_into().unwrap()),
        message: body["message"].as_str().unwrap().to_owned(),
        http: Some(reply.status.as_u16()),
        headers: Box::new(reply.headers),
        crossed_goaway: false,
    })
}

pub fn name_of(reply: &Value) -> &str {
    reply["server"]["gameServerName"].as_str().unwrap_or_default()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Refusal>, code: Code, text: &str) {
    let refusal = outcome.expect_err(text);
    assert!(
        refusal.code == code && refusal.message.contains(text),
        "expected {code:?} with {text:?}, got {refusal}"
    );
}
