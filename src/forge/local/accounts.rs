//! Managed agents and tokens on a hub.

use std::time::Duration;

use super::admission::new_secret;
use super::{Op, Server};
use crate::config::digest;
use crate::error::{Error, Result};
use crate::forge::ops::{Agent, AgentCreate, AgentList, AgentRevoke, AgentToken, Serve, TokenDerive, TokenRevoke};
use crate::protocol::{AgentId, Identity, Timestamp, Token};
use crate::store::{Pass, PassKind, Standing};

/// How long a derived token outlives its last use.
pub(super) const DERIVED_LIFE: Duration = Duration::from_secs(600);

impl Op<'_> {
    pub(super) fn require_a_person(&self, to: &str) -> Result<()> {
        if self.caller.is_person() {
            return Ok(());
        }
        Err(Error::forbidden(format!("An agent may not {to}.")).hint("Run the command as yourself, outside any agent."))
    }

    pub(super) fn later(&self, by: Duration) -> Timestamp {
        self.now.checked_add(by).unwrap_or(self.now)
    }

    /// With a `parent`, it is a derived one.
    pub(super) fn mint(&self, agent: AgentId, autonomous: bool, parent: Option<String>) -> Result<Identity> {
        if self.tx.standing(&agent)?.is_none() {
            self.tx.save_agent(&agent, Standing::Managed, self.now)?;
        }
        let token = Token::new(self.server.shared.hub_id(), &new_secret()?);
        let (hash, expires_at) = (digest(token.expose().as_bytes()), parent.as_ref().map(|_| self.later(DERIVED_LIFE)));
        self.tx.save_pass(&Pass {
            hash,
            kind: PassKind::Token,
            agent: Some(agent.clone()),
            autonomous,
            parent,
            expires_at,
        })?;
        Ok(Identity { username: agent, token })
    }

    /// Ends all that lets `agent` in, except the caller's token. Returns how much that was.
    pub(super) fn revoke_all(&self, agent: &AgentId) -> Result<usize> {
        let mut hashes = self.tx.pass_hashes_of(agent)?;
        hashes.retain(|hash| self.server.pass.as_ref().is_none_or(|own| own.hash != *hash));
        hashes.iter().try_for_each(|hash| self.tx.delete_pass(hash)).map(|()| hashes.len())
    }

    /// A token that is about to end cannot be traded for one that lasts.
    pub(super) fn require_own_login(&self) -> Result<()> {
        self.require_a_person("manage agents and tokens")?;
        if self.server.pass.as_ref().is_some_and(|pass| pass.parent.is_some()) {
            return Err(Error::forbidden("A derived token may not manage agents and tokens.").hint("Run `zz login`."));
        }
        Ok(())
    }

    fn require_known(&self, agent: &AgentId) -> Result<()> {
        let unknown =
            || Error::not_found(format!("There is no agent {agent}.")).hint("Run `zz agent list` to see yours.");
        self.tx.standing(agent)?.map(drop).ok_or_else(unknown)
    }
}

impl Serve<AgentCreate> for Server {
    fn serve(&self, request: AgentCreate) -> Result<Identity> {
        let agent = AgentId::from(format!("{}[{}]", self.caller.agent.person(), request.name.trim())).on_hub()?;
        self.write(|op| {
            op.require_own_login()?;
            if op.tx.standing(&agent)?.is_some() {
                return Err(Error::conflict(format!("The agent {agent} already exists."))
                    .hint(format!("For another token, run `zz agent token {}`.", agent.short())));
            }
            op.mint(agent, false, None)
        })
    }
}

impl Serve<AgentToken> for Server {
    fn serve(&self, request: AgentToken) -> Result<Identity> {
        self.write(|op| {
            op.require_own_login()?;
            let agent = self.own_agent(&request.username)?;
            op.require_known(&agent)?;
            op.mint(agent, false, None)
        })
    }
}

impl Serve<AgentList> for Server {
    fn serve(&self, _: AgentList) -> Result<Vec<Agent>> {
        let agents = self.read(|op| op.tx.agents_of(op.caller.agent.person()))?;
        Ok(agents.into_iter().map(|(username, created_at, tokens)| Agent { username, created_at, tokens }).collect())
    }
}

impl Serve<AgentRevoke> for Server {
    fn serve(&self, request: AgentRevoke) -> Result<usize> {
        self.once(|op| {
            op.require_own_login()?;
            let agent = self.own_agent(&request.username)?;
            op.require_known(&agent)?;
            op.revoke_all(&agent)
        })
    }
}

impl Serve<TokenDerive> for Server {
    fn serve(&self, request: TokenDerive) -> Result<Identity> {
        let agent = request.username.map_or_else(|| Ok(self.caller.agent.clone()), |name| self.own_agent(&name))?;
        // Otherwise a loop's child could take on whatever Role its person has granted another of their agents.
        if self.caller.autonomous && agent != self.caller.agent {
            return Err(Error::forbidden("An agent may not act as another.").hint("Leave out `--as`."));
        }
        let parent = self.pass.as_ref().map(|pass| pass.hash.clone());
        self.write(|op| op.mint(agent, request.autonomous || op.caller.autonomous, parent))
    }
}

impl Serve<TokenRevoke> for Server {
    fn serve(&self, _: TokenRevoke) -> Result<()> {
        self.write(|op| self.pass.iter().try_for_each(|pass| op.tx.delete_pass(&pass.hash)))
    }
}
