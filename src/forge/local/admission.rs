//! How a person gets into a hub: by an invite or the allow-list to a browser's session, and from there to a token.

use std::time::Duration;

use super::accounts::DERIVED_LIFE;
use super::{Op, Server};
use crate::config::digest;
use crate::error::{Context, Error, Result};
use crate::forge::ops::{AgentInvite, Serve};
use crate::protocol::{AgentId, Identity};
use crate::store::{Pass, PassKind, Standing};

const INVITE_LIFE: Duration = Duration::from_secs(7 * 86_400);
const OWN_INVITE_LIFE: Duration = Duration::from_secs(600);
const SESSION_LIFE: Duration = Duration::from_secs(30 * 86_400);
const APPROVAL_LIFE: Duration = Duration::from_secs(300);

/// 256 random bits, in hex.
pub fn new_secret() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("get random bytes")?;
    Ok(digest(&bytes))
}

/// What a waiting `zz login` is known by. Only that process has the secret behind it.
pub fn code_of_login(secret: &str) -> String {
    digest(secret.as_bytes())[..32].to_owned()
}

pub struct Admission(pub(super) Server);

fn a_person(address: &str) -> Result<AgentId> {
    let person = AgentId::from(address).on_hub()?;
    if person.managed_name().is_some() {
        return Err(Error::invalid(format!("{person} is a managed agent.")).hint("Give a person's address."));
    }
    Ok(person)
}

impl Op<'_> {
    fn issue(&self, kind: PassKind, secret: String, agent: Option<AgentId>, life: Duration) -> Result<String> {
        let (hash, expires_at) = (digest(secret.as_bytes()), Some(self.later(life)));
        self.tx.save_pass(&Pass { hash, kind, agent, autonomous: false, parent: None, expires_at }).map(|()| secret)
    }

    fn pass(&self, kind: PassKind, secret: &str) -> Result<Option<Pass>> {
        self.tx.pass(&digest(secret.as_bytes()), kind, self.now)
    }

    fn invite(&self, secret: &str) -> Result<Pass> {
        self.pass(PassKind::Invite, secret)?.ok_or_else(|| {
            Error::not_found("That invite has been used, has expired, or is not from this hub.")
                .hint("Ask whoever runs the hub for a new one: `zz hub invite <your address>`.")
        })
    }

    /// `address` counts only for the first invite, which names nobody.
    fn redeem(&self, secret: &str, address: &str) -> Result<AgentId> {
        let invite = self.invite(secret)?;
        self.tx.delete_pass(&invite.hash)?;
        let first = || {
            a_person(address)
                .and_then(|person| self.tx.save_agent(&person, Standing::Invited, self.now).map(|()| person))
        };
        invite.agent.map_or_else(first, Ok)
    }
}

impl Serve<AgentInvite> for Server {
    fn serve(&self, _: AgentInvite) -> Result<String> {
        self.write(|op| {
            op.require_own_login()?;
            op.issue(PassKind::Invite, new_secret()?, Some(op.caller.agent.clone()), OWN_INVITE_LIFE)
        })
    }
}

impl Admission {
    /// What `secret` is good for. Using a derived token keeps it alive.
    pub fn check(&self, kind: PassKind, secret: &str) -> Result<Option<Pass>> {
        let (pass, soon) = self.0.read(|op| Ok((op.pass(kind, secret)?, op.later(DERIVED_LIFE / 2))))?;
        if let Some(fading) = pass.as_ref().filter(|pass| pass.parent.is_some() && pass.expires_at < Some(soon)) {
            self.0.write(|op| op.tx.extend_pass(&fading.hash, op.later(DERIVED_LIFE)))?;
        }
        Ok(pass)
    }

    /// Returns the secret of a one-time link, and with `token` a token too.
    pub fn invite(&self, address: &str, token: bool) -> Result<(String, Option<Identity>)> {
        let person = a_person(address)?;
        self.0.write(|op| {
            op.tx.save_agent(&person, Standing::Invited, op.now)?;
            op.tx.delete_open_invites()?;
            let secret = op.issue(PassKind::Invite, new_secret()?, Some(person.clone()), INVITE_LIFE)?;
            Ok((secret, token.then(|| op.mint(person, false, None)).transpose()?))
        })
    }

    /// For whoever opens it, as long as the hub knows nobody.
    pub fn first_invite(&self) -> Result<Option<String>> {
        self.0.write(|op| {
            op.tx.delete_open_invites()?;
            op.tx.people()?.is_empty().then(|| op.issue(PassKind::Invite, new_secret()?, None, INVITE_LIFE)).transpose()
        })
    }

    pub fn invitee(&self, secret: &str) -> Result<Option<AgentId>> {
        self.0.read(|op| Ok(op.invite(secret)?.agent))
    }

    pub fn redeem_for_session(&self, secret: &str, address: &str) -> Result<String> {
        self.0.write(|op| op.issue(PassKind::Session, new_secret()?, Some(op.redeem(secret, address)?), SESSION_LIFE))
    }

    pub fn redeem_for_token(&self, secret: &str, address: &str) -> Result<Identity> {
        self.0.write(|op| op.mint(op.redeem(secret, address)?, false, None))
    }

    /// A session for someone whose address an identity provider has vouched for.
    pub fn admit(&self, address: &str, is_allowed: bool) -> Result<String> {
        let person = a_person(address)?;
        self.0.write(|op| {
            match (op.tx.standing(&person)?, is_allowed) {
                (Some(Standing::Invited), _) | (Some(Standing::Allowed), true) => {}
                (None, true) => op.tx.save_agent(&person, Standing::Allowed, op.now)?,
                _ => {
                    return Err(Error::forbidden(format!("{person} has not been invited to this hub."))
                        .hint(format!("Whoever runs it can let you in: `zz hub invite {person}`.")));
                }
            }
            op.issue(PassKind::Session, new_secret()?, Some(person), SESSION_LIFE)
        })
    }

    pub fn end(&self, pass: &Pass) -> Result<()> {
        self.0.write(|op| op.tx.delete_pass(&pass.hash))
    }

    /// Lets the `zz login` that shows `code` act as `person`.
    pub fn approve(&self, code: &str, person: AgentId) -> Result<()> {
        self.0.write(|op| op.issue(PassKind::Approval, code.to_owned(), Some(person), APPROVAL_LIFE).map(drop))
    }

    /// The token for the `zz login` that has `secret`, once someone has approved it.
    pub fn collect(&self, secret: &str) -> Result<Option<Identity>> {
        let approval = |op: &Op<'_>| op.pass(PassKind::Approval, &code_of_login(secret));
        if self.0.read(approval)?.is_none() {
            return Ok(None);
        }
        self.0.write(|op| {
            let Some(Pass { hash, agent: Some(person), .. }) = approval(op)? else { return Ok(None) };
            op.tx.delete_pass(&hash)?;
            op.mint(person, false, None).map(Some)
        })
    }

    pub fn people(&self) -> Result<Vec<(AgentId, Standing)>> {
        self.0.read(|op| op.tx.people())
    }

    /// Shuts out a person and their agents, whatever the allow-list says, until they are invited again.
    pub fn remove(&self, address: &str) -> Result<usize> {
        let person = a_person(address)?;
        self.0.write(|op| {
            if op.tx.standing(&person)?.is_none() {
                return Err(Error::not_found(format!("This hub does not know {person}.")).hint("See `zz hub people`."));
            }
            op.tx.save_agent(&person, Standing::Removed, op.now)?;
            op.tx.agents_of(&person)?.iter().map(|(agent, ..)| op.revoke_all(agent)).sum()
        })
    }
}
