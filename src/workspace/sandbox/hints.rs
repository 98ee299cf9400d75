//! Naming the setting to change, when a command seems to have failed because of the sandbox.

use std::path::Path;

use super::{Access, Limits, Sandbox};
use crate::config::Env;

const NO_NETWORK: [&str; 12] = [
    "could not resolve",
    "couldn't resolve",
    "name resolution",
    "name or service not known",
    "network is unreachable",
    "enetunreach",
    " enotfound",
    "eai_again",
    "enotcached",
    "no such host",
    "dial tcp: lookup",
    "failed to lookup address",
];
const REFUSED: [&str; 4] = ["connection refused", "econnrefused", "failed to connect to", "couldn't connect to"];
const NOT_THERE: [&str; 6] = ["no such file", "not found", "enoent", "cannot find", "can't open", "cannot open"];

pub fn hint(sandbox: &Sandbox, env: &Env, root: &Path, access: Access<'_>, output: &str) -> Option<String> {
    let lower = output.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    let is_offline = !sandbox.network && !matches!(access, Access::Fetch | Access::Prepare { is_online: true });
    let hidden_file = || {
        let (home, lines) = (env.home()?, output.lines());
        let complaints = lines.filter(|line| NOT_THERE.iter().any(|phrase| line.to_lowercase().contains(phrase)));
        let words = complaints.flat_map(|line| line.split(|c: char| c.is_whitespace() || "'\"`:,()‘’".contains(c)));
        words.map(Path::new).find(|path| path.starts_with(home) && !path.starts_with(root) && path.exists())
    };
    let hint = match access {
        Access::Model(Limits { hides_objects_for: Some(file), .. }) if says(&["fatal: "]) => {
            format!("git's history is hidden, as it holds {file}, which may not be read. Have git ignore that file, or allow `Read({file})`")
        }
        Access::Prepare { is_online: false } if is_offline => {
            "after a manifest has changed, `prepare` runs without the network, unless the `network` setting is on"
                .into()
        }
        _ if is_offline && says(&NO_NETWORK) => {
            "there is no network without the `network` setting or `--allow-network`".into()
        }
        _ if is_offline && says(&REFUSED) => {
            "loopback is private. The `ports` setting opens a port of the host, and `network` opens all".into()
        }
        _ if says(&["read-only file system", "erofs"]) => {
            "only the checkout, temp and download caches can be written, and not `.zz`, git's own files, a submodule or what an \
             `Edit` rule denies. `--no-sandbox` lifts this"
                .into()
        }
        _ => format!(
            "{} is hidden, unless the `readable` setting names it",
            hidden_file()?.display()
        ),
    };
    Some(format!("[Sandbox: {hint}.]"))
}
