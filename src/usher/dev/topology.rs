//! The regions, and the policies and credentials that join them.

use std::{net::SocketAddr, str::FromStr};

use clap::ValueEnum;
use serde_json::{Value, json};

use crate::tls::Issued;

const SECRET: &str = "usher-dev-client";

/// A region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Name {
    Eu,
    Us,
    Asia,
}

impl Name {
    pub const ALL: [Self; 3] = [Self::Eu, Self::Us, Self::Asia];
    /// Where the examples send their requests.
    pub const FRONT_DOOR: Self = Self::Eu;
    /// Where every policy sends them first. It is not the front door, so the first allocation crosses regions,
    /// and breaking it leaves the examples a gateway to call.
    pub const PREFERRED: Self = Self::Us;

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// What its one node is called.
    pub fn node(self) -> String {
        format!("{self}-node")
    }

    pub fn priority_and_weight(self) -> (u32, u32) {
        match self {
            Self::Us => (1, 100),
            Self::Eu => (2, 80),
            Self::Asia => (2, 20),
        }
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        ValueEnum::from_str(text, true)
            .map_err(|_| format!("no region is called {text:?}: use eu, us or asia"))
    }
}

/// The Secret and policies by which `home` routes the requests of one namespace. `gateways` go with [`Name::ALL`].
pub fn routes(
    home: Name,
    namespace: &str,
    gateways: &[SocketAddr],
    client: &Issued,
    authority: &str,
) -> Vec<Value> {
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": SECRET, "namespace": namespace},
        "stringData": {"tls.crt": client.certificate, "tls.key": client.key, "ca.crt": authority},
    });
    let policy = |(region, address): (Name, &SocketAddr)| {
        let (name, (priority, weight)) = (region.as_str(), region.priority_and_weight());
        let mut connection = json!({"clusterName": name, "namespace": namespace});
        if region != home {
            connection["allocationEndpoints"] = json!([address]);
            connection["secretName"] = SECRET.into();
        }
        json!({
            "apiVersion": "multicluster.agones.dev/v1",
            "kind": "GameServerAllocationPolicy",
            "metadata": {"name": name, "namespace": namespace, "labels": {"usher.dev/region": name}},
            "spec": {"priority": priority, "weight": weight, "connectionInfo": connection},
        })
    };
    [secret].into_iter().chain(Name::ALL.into_iter().zip(gateways).map(policy)).collect()
}
