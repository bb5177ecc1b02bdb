//! What `usher dev` prints once it is up: where things are, and commands that work as pasted.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use usher_api::keys;

use super::{
    directory::{AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY},
    region::{KUBECONFIG, LOGS, Region},
    topology::Name,
};
use crate::terminal::titled;

pub struct Banner<'a> {
    pub directory: &'a Path,
    /// Whether other commands must be told the directory.
    pub is_chosen_directory: bool,
    pub regions: &'a [Region],
    /// The namespace and name of the Fleet to use in the examples.
    pub fleet: Option<(&'a str, &'a str)>,
    pub is_example_game: bool,
}

impl Banner<'_> {
    pub fn render(&self) -> String {
        let (front, preferred) = (Name::FRONT_DOOR, Name::PREFERRED);
        let usher = quote(&own_name().to_string_lossy());
        let (regions, calls) = (indent(&self.regions()), indent(&self.calls(&usher).join("\n\n")));
        let dir = if self.is_chosen_directory { format!(" --dir {}", self.file("")) } else { String::new() };
        let kubeconfig = self.file(&format!("{preferred}/{KUBECONFIG}"));
        let game = if self.is_example_game {
            "Play: send text to the server's port with `nc -u 127.0.0.1 PORT`. EXIT ends the match."
        } else {
            &format!("Each game's output is in {}.", self.file(&format!("REGION/{LOGS}")))
        };
        format!(
            "usher dev is running three regions. Ctrl-C stops them and removes their files.\n\n\
             {regions}\n\n\
             Open {front}'s status page to send traffic, cut a region and watch it fail over.\n\n\
             Ask {front} for a game server in any of these ways. Its policies try {preferred} first.\n\n\
             {calls}\n\n\
             {game}\n\n\
             Break a region, then ask again. Type `cut {preferred}`, `silence {preferred}` or \
             `heal {preferred}` here, or run:\n\n  {usher} dev cut {preferred}{dir}\n\n\
             Look inside a region:\n\n  kubectl --kubeconfig {kubeconfig} get fleets,gameservers -A\n"
        )
    }

    fn regions(&self) -> String {
        let rows = self.regions.iter().map(|Region { name, gateway, admin, .. }| {
            let ((priority, weight), page) = (name.priority_and_weight(), format!("http://{admin}/"));
            [name.to_string(), gateway.to_string(), priority.to_string(), weight.to_string(), page]
        });
        titled(["REGION", "GATEWAY", "PRIORITY", "WEIGHT", "STATUS PAGE"], rows)
    }

    fn calls(&self, usher: &str) -> [String; 3] {
        let front = self.regions.iter().find(|region| region.name == Name::FRONT_DOOR);
        let gateway = front.map(|region| region.gateway.to_string()).unwrap_or_default();
        let [ca, cert, key] = [AUTHORITY, CLIENT_CERTIFICATE, CLIENT_KEY].map(|name| self.file(name));
        let tls = format!("--cacert {ca} --cert {cert} --key {key}");

        let mut flags = "--multi-cluster".to_owned();
        if let Some((namespace, fleet)) = self.fleet {
            flags = format!("{flags} --namespace {} --fleet {}", quote(namespace), quote(fleet));
        }
        let body = quote(&example_request(self.fleet).to_string());
        [
            format!("{usher} allocate --endpoint {gateway} {flags} \\\n  {tls}"),
            format!("curl {tls} \\\n  -d {body} \\\n  https://{gateway}/gameserverallocation"),
            format!("grpcurl {tls} \\\n  -d {body} \\\n  {gateway} allocation.AllocationService/Allocate"),
        ]
    }

    fn file(&self, name: &str) -> String {
        quote(self.directory.join(name).to_string_lossy().trim_end_matches('/'))
    }
}

/// A REST body that asks by policy for a server of the Fleet with this namespace and name, or for any.
pub fn example_request(fleet: Option<(&str, &str)>) -> Value {
    let mut body = json!({"namespace": "default", "multiClusterSetting": {"enabled": true}});
    if let Some((namespace, fleet)) = fleet {
        body["namespace"] = namespace.into();
        body["gameServerSelectors"] = json!([{"matchLabels": {keys::FLEET: fleet}}]);
    }
    body
}

/// `usher` if that finds this very program, and its path if not, as after `cargo run`.
fn own_name() -> PathBuf {
    let Ok(own) = env::current_exe().and_then(fs::canonicalize) else { return "usher".into() };
    let search = env::var_os("PATH").unwrap_or_default();
    let found =
        env::split_paths(&search).find_map(|directory| fs::canonicalize(directory.join("usher")).ok());
    if found.as_ref() == Some(&own) { "usher".into() } else { own }
}

fn indent(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| format!("  {line}").trim_end().to_owned()).collect();
    lines.join("\n")
}

/// One word for a POSIX shell.
fn quote(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
