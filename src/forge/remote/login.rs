//! Logging in and out. The terminal waits for the hub, and not for the browser, so that may be on any machine.

use std::time::Duration;

use serde_json::json;

use super::wire::Wire;
use super::{HubAddress, Login, RemoteForge};
use crate::config::{Env, Home};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::forge::ops::TokenRevoke;
use crate::forge::{code_of_login, new_secret};
use crate::protocol::{Identity, short_code};

const WAIT: Duration = Duration::from_secs(300);
const POLL: Duration = Duration::from_millis(500);

pub struct PendingLogin {
    wire: Wire,
    secret: String,
}

impl PendingLogin {
    pub async fn begin(address: HubAddress) -> Result<Self> {
        let wire = Wire::new(address);
        wire.hub_id().await?;
        Ok(Self { wire, secret: new_secret()? })
    }

    pub fn url(&self) -> String {
        format!("{}/login/{}", self.wire.address, code_of_login(&self.secret))
    }

    /// The page shows it too.
    pub fn code(&self) -> String {
        short_code(&code_of_login(&self.secret))
    }

    /// Over SSH or with no display, the browser would be on the wrong machine or take over the terminal.
    pub fn open_browser(&self, env: &Env) {
        let has_display = cfg!(target_os = "macos") || env.first_of(&["DISPLAY", "WAYLAND_DISPLAY"]).is_some();
        if env.get("BROWSER").is_some() || (has_display && env.get("SSH_CONNECTION").is_none()) {
            let url = self.url();
            std::thread::spawn(move || webbrowser::open(&url));
        }
    }

    pub async fn finish(self, home: &Home) -> Result<Login> {
        let collect = async {
            loop {
                match self.wire.ask(self.wire.post("/api/login")?.json(&json!({ "secret": self.secret }))).await {
                    Ok(Some(identity)) => return Ok(identity),
                    Err(error) if error.kind != ErrorKind::Unreachable => return Err(error),
                    _ => tokio::time::sleep(POLL).await,
                }
            }
        };
        let late = |_| Error::failed("Nobody confirmed the login within five minutes.").hint("Run `zz login` again.");
        keep(self.wire.address.clone(), tokio::time::timeout(WAIT, collect).await.map_err(late)??, home).await
    }

    /// With no browser. `address` is who the user is, if the invite names nobody.
    pub async fn by_invite(self, invite: &str, address: &str, home: &Home) -> Result<Login> {
        let request = self.wire.post("/api/login")?.json(&json!({ "invite": invite, "address": address }));
        keep(self.wire.address.clone(), self.wire.ask(request).await?, home).await
    }
}

async fn keep(api_base: HubAddress, identity: Identity, home: &Home) -> Result<Login> {
    let (earlier, login) = (Login::load(home).ok().flatten(), Login { api_base, identity });
    login.save(home)?;
    if let Some(earlier) = earlier {
        // Nothing holds that token any more.
        let _ = revoke(earlier, home).await;
    }
    Ok(login)
}

async fn revoke(login: Login, home: &Home) -> Result<()> {
    let hub = RemoteForge::new(login.into(), home);
    match hub.send(hub.account.identity.as_ref(), &TokenRevoke {}.into()).await {
        Err(error) if error.kind != ErrorKind::Unauthorized => Err(error),
        _ => Ok(()),
    }
}

/// Forgets the login. Returns it, and why its token could not be revoked, if it could not.
pub async fn log_out(home: &Home) -> Result<(Option<Login>, Option<Error>)> {
    let (login, path) = (Login::load(home), home.credentials());
    let problem = match &login {
        Ok(None) => None,
        Ok(Some(login)) => revoke(login.clone(), home).await.err(),
        Err(error) => Some(error.clone()),
    };
    path.exists()
        .then(|| std::fs::remove_file(&path))
        .transpose()
        .context(format_args!("remove {}", path.display()))?;
    Ok((login.ok().flatten(), problem))
}
