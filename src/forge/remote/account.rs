//! Which hub is meant, and who the user is there.

use std::path::Path;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::config::{self, Env, Home, ID_FILE};
use crate::error::{Context, Error, Result};
use crate::net;
use crate::protocol::Identity;

/// The command that is git's credential helper. By that setting, a clone is known to be a hub's.
pub const HELPER: &str = " credential";
const MAX_FILE_BYTES: u64 = 64 << 10;

/// A scheme, a host and perhaps a port, spelled one way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HubAddress(String);

impl TryFrom<String> for HubAddress {
    type Error = Error;

    fn try_from(typed: String) -> Result<Self> {
        let with_scheme = |scheme: &str| format!("{scheme}://{}", typed.trim());
        let full = match typed.contains("://") {
            true => typed.trim().to_owned(),
            false => with_scheme(if net::is_on_this_machine(&with_scheme("http")) { "http" } else { "https" }),
        };
        let is_bare = |url: &Url| {
            url.path() == "/" && url.username().is_empty() && url.password().is_none() && url.query().is_none()
        };
        let url = Url::parse(&full).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_bare(url));
        url.map(|url| Self(url.origin().ascii_serialization())).ok_or_else(|| {
            Error::invalid(format!("`{}` is not a hub's address.", crate::secrets::without_tokens(&typed)))
                .hint("Give one such as https://hub.example.com, with no path.")
        })
    }
}

impl std::fmt::Display for HubAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl HubAddress {
    /// That of the hub that `url` leads to, and the path there.
    pub fn of_link(url: &str) -> Option<(Self, String)> {
        let url = Url::parse(url.trim()).ok()?;
        let path = percent_decode_str(url.path().trim_matches('/')).decode_utf8().ok()?.into_owned();
        Some((url.origin().ascii_serialization().try_into().ok()?, path))
    }

    /// The repo that `url` names on this hub.
    pub fn slug_in(&self, url: &str) -> Option<String> {
        let (_, path) = Self::of_link(url).filter(|(address, _)| address == self)?;
        Some(path.strip_suffix(".git").unwrap_or(&path).to_owned())
    }

    pub fn helper_key(&self) -> String {
        format!("credential.{self}.helper")
    }

    pub fn not_logged_in(&self) -> Error {
        Error::unauthorized(format!("That repo is on the hub at {self}, and you are not logged in there.")).hint(format!(
            "Run `zz login --api-base {self}`, or to read a public repo set ZZ_API_BASE.\n\
             If the hub has moved, run `git remote set-url` in each clone, and `git config --rename-section credential.{self} credential.<new address>`."
        ))
    }

    pub fn host(&self) -> &str {
        self.0.split_once("://").map_or(&self.0, |(_, host)| host)
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// What to tell the user before a token goes there.
    pub fn warning(&self) -> Option<String> {
        (!self.is_encrypted() && !net::is_on_this_machine(&self.0))
            .then(|| format!("{self} is plain HTTP, so anyone on the way can read your token. Put the hub behind TLS."))
    }
}

/// `credentials.json`
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Login {
    pub api_base: HubAddress,
    #[serde(flatten)]
    pub identity: Identity,
}

impl Login {
    pub fn load(home: &Home) -> Result<Option<Self>> {
        let path = home.credentials();
        let text = path.exists().then(|| config::read_file(&path, MAX_FILE_BYTES)).transpose()?;
        // Serde's own words could quote the token.
        let damaged = |cause: serde_json::Error| {
            Error::invalid(format!("{} holds no login: see its line {}.", path.display(), cause.line()))
                .hint("Run `zz login --api-base <url>` again, or `zz logout`.")
        };
        text.filter(|text| !text.trim().is_empty()).map(|text| serde_json::from_str(&text).map_err(damaged)).transpose()
    }

    pub(super) fn save(&self, home: &Home) -> Result<()> {
        home.state()?;
        config::write_file(&home.credentials(), &serde_json::to_vec_pretty(self).context("write the login")?)
    }
}

#[derive(Debug, Clone)]
pub struct Account {
    pub address: HubAddress,
    /// Without one, only public repos can be read.
    pub identity: Option<Identity>,
    /// A login is stored with its hub's address. A token from a variable is not, so the hub is asked who it is first.
    pub is_from_a_variable: bool,
    pub acting_as: Option<String>,
}

impl From<Login> for Account {
    fn from(login: Login) -> Self {
        Self { identity: Some(login.identity), ..Self::anonymous(login.api_base) }
    }
}

impl Account {
    pub fn anonymous(address: HubAddress) -> Self {
        Self { address, identity: None, is_from_a_variable: false, acting_as: None }
    }

    /// `ZZ_ID`, then `ZZ_ID_FILE`, then `--as`, then the login.
    pub fn choose(env: &Env, home: &Home, acting_as: Option<String>) -> Result<Option<Self>> {
        let given = Self::given(env)?;
        let named = env.get("ZZ_API_BASE").map(|typed| HubAddress::try_from(typed.to_owned())).transpose()?;
        let login = if given.is_some() && named.is_some() { None } else { Login::load(home)? };
        let Some(address) = named.or_else(|| Some(login.as_ref()?.api_base.clone())) else {
            let no_address = Error::invalid("A token is given in ZZ_ID or ZZ_ID_FILE, but no hub.");
            return given
                .map_or(Ok(None), |_| Err(no_address.hint("Set ZZ_API_BASE to its address, or give `--local`.")));
        };
        let login = login.filter(|login| login.api_base == address).map(|login| login.identity);
        let is_from_a_variable = given.is_some();
        let acting_as = acting_as.filter(|_| !is_from_a_variable);
        Ok(Some(Self { address, identity: given.or(login), is_from_a_variable, acting_as }))
    }

    fn given(env: &Env) -> Result<Option<Identity>> {
        let (text, place) = match (env.get("ZZ_ID"), env.get(ID_FILE)) {
            (Some(text), _) => (text.to_owned(), "ZZ_ID"),
            (_, Some(path)) => (config::read_file(Path::new(path), MAX_FILE_BYTES)?, path),
            _ => return Ok(None),
        };
        // `zz agent create` prints it as a line for a shell, and that is what people paste.
        let value = text.trim().trim_start_matches("export ").trim_start_matches("ZZ_ID=").trim_matches(['\'', '"']);
        Identity::parse(value).map(Some).ok_or_else(|| {
            Error::invalid(format!("{place} does not hold one `<username>:<token>`."))
                .hint("`zz agent create <name>` and `zz agent token <name>` print one.")
        })
    }
}
