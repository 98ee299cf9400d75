//! A repo's settings as flags, and as text.

use super::context::Context;
use super::output::{fields, joined};
use crate::agent::hub_layer;
use crate::error::Result;
use crate::protocol::{Repo, ReviewPolicy, SettingsPatch};
use crate::text;

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingsArgs {
    /// The command that a change has to pass before it lands ("" for none)
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// How long verify or prepare may take, such as 90s or 1h [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    verify_timeout: Option<u64>,
    /// The command that installs dependencies in a checkout ("" for none)
    #[arg(long, value_name = "CMD")]
    prepare: Option<String>,
    /// Who may approve: any, other (not the submitter) or person (no agent)
    #[arg(long, value_name = "WHO", value_parser = one_of::<ReviewPolicy>("any, other or person"))]
    review: Option<ReviewPolicy>,
    /// Workers begin no new task while this many changes wait for review [default: 50]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 32))]
    review_limit: Option<u64>,
    /// The branch that tasks start from and land on
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Ignored files that verify needs, such as .env.test ("" for none)
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    copy: Option<Vec<String>>,
    /// Whether the repo's commit hooks run on each change [default: true]
    #[arg(long, value_name = "BOOL")]
    hooks: Option<bool>,
    /// Whether verify and a model's commands have the network [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    network: Option<bool>,
    /// Ports on this machine that they may reach without it, such as a test database's ("" for none)
    #[arg(long, value_name = "LIST", value_parser = ports)]
    ports: Option<Box<[u16]>>,
    /// Paths in your home that they may read ("" for none)
    #[arg(long, value_name = "PATHS", value_delimiter = ',')]
    readable: Option<Vec<String>>,
    /// What the repo is, for `zz repo list`
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,
    /// On a hub, whether anyone may read it, transcripts included, with no login [default: false]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    public: Option<bool>,
}

/// A parser whose error lists the `choices`.
pub fn one_of<T: std::str::FromStr>(choices: &'static str) -> impl Fn(&str) -> Result<T, String> + Clone {
    move |text| text.trim().parse().map_err(|_| format!("use {choices}"))
}

pub fn seconds(text: &str) -> Result<u64, String> {
    let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.as_secs().try_into().ok();
    text.parse().ok().or_else(with_unit).ok_or_else(|| "use seconds, or a time such as 90s, 10m or 1h".to_owned())
}

fn ports(list: &str) -> Result<Box<[u16]>, String> {
    let numbers = list.split(',').map(str::trim).filter(|port| !port.is_empty());
    numbers.map(|port| port.parse().map_err(|_| "use numbers up to 65535, such as 5432,6379".to_owned())).collect()
}

impl From<SettingsArgs> for SettingsPatch {
    fn from(args: SettingsArgs) -> Self {
        let SettingsArgs {
            verify,
            verify_timeout,
            prepare,
            review,
            review_limit,
            branch,
            copy,
            hooks,
            network,
            ports,
            readable,
            description,
            public,
        } = args;
        let ports = ports.map(Vec::from);
        Self {
            description,
            branch,
            review,
            review_limit,
            verify,
            verify_timeout,
            prepare,
            copy,
            hooks,
            network,
            ports,
            readable,
            public,
            policy: None,
            budgets: None,
        }
    }
}

/// What the user has set on a hub needs no `zz allow`, unless something of another's was waiting for that `before`.
pub fn accept_own_settings(context: &Context, before: Option<&Repo>, after: &Repo) -> Result<()> {
    let waited = before.map(hub_layer).transpose()?.flatten().map(|layer| layer.withheld(&context.home, false));
    let is_all_their_own = waited.is_none_or(|keys| keys.is_empty()) && context.client()?.caller().is_person();
    hub_layer(after)?.filter(|_| is_all_their_own).map_or(Ok(()), |layer| layer.accept(&context.home))
}

pub fn describe(heading: &str, repo: &Repo, found: &[String]) -> String {
    let settings = &repo.settings;
    let limit = text::brief_duration(settings.timeout());
    let verify = settings.verify.as_ref().map(|command| format!("{command}  (at most {limit})"));
    let shown = fields(&[
        ("  about", settings.description.clone()),
        (if repo.hub.is_some() { "  url" } else { "  path" }, repo.place()),
        (
            "  readers",
            repo.hub
                .as_ref()
                .map(|_| if settings.public { "anyone, with no login" } else { "only those with a Role" })
                .unwrap_or_default()
                .into(),
        ),
        ("  roles", joined(&Vec::from_iter(repo.roles.iter().map(|(agent, role)| format!("{agent} ({role})"))))),
        (
            "  branch",
            format!(
                "{}  (tasks start from its last commit and land on it{})",
                settings.branch,
                if repo.hub.is_some() { "" } else { "; nothing is pushed" }
            ),
        ),
        (
            "  verify",
            verify.unwrap_or_else(|| {
                "none, so changes land untested. Set one with `zz repo set --verify <command>`".into()
            }),
        ),
        ("  prepare", settings.prepare.clone().unwrap_or_else(|| "none".into())),
        (
            "  review",
            format!(
                "{}  ({}; new tasks wait once {} changes do)",
                settings.review,
                settings.review.meaning(),
                settings.review_limit
            ),
        ),
        ("  copy", joined(&settings.copy)),
        ("  hooks", if settings.hooks { String::new() } else { "skipped".into() }),
        ("  network", if settings.network { "open to verify and to a model's commands".into() } else { String::new() }),
        ("  ports", joined(&settings.ports)),
        ("  readable", joined(&settings.readable)),
        ("  found", joined(found)),
    ]);
    format!("{heading}{}\n{shown}", repo.slug)
}
