//! Logging in and out without leaving the app.

use tokio::sync::watch;

use super::{Link, Watched};
use crate::error::Result;
use crate::forge::{self, Account, Client, HubAddress, PendingLogin, RemoteForge};
use crate::tui::messages::Msg;
use crate::tui::model::HubState;

pub fn hub_state(client: &Client) -> Option<HubState> {
    let hub = client.hub()?;
    let is_from_a_variable = hub.account().is_from_a_variable;
    Some(HubState { address: hub.address().clone(), me: hub.username(), is_from_a_variable, trouble: None })
}

async fn switch_to(link: &Link, watched: &watch::Sender<Watched>, account: Account) {
    let acting_as = link.at.client.hub().and_then(|hub| hub.account().acting_as.clone());
    let earlier = link.at.client.connect(Some(RemoteForge::new(Account { acting_as, ..account }, &link.at.home)));
    link.send(Msg::Hub(hub_state(&link.at.client)));
    watched.send_modify(|_| {});
    if let Some(earlier) = earlier {
        earlier.close().await;
    }
}

pub async fn log_in(link: &Link, watched: &watch::Sender<Watched>, typed: String) -> Result<String> {
    let address = HubAddress::try_from(typed)?;
    let (warning, pending) = (address.warning(), PendingLogin::begin(address).await?);
    link.send(Msg::AwaitingLogin { url: pending.url(), code: pending.code(), warning });
    pending.open_browser(&link.at.env);
    let login = pending.finish(&link.at.home).await?;
    let done = format!("Logged in as {}", login.identity.username);
    switch_to(link, watched, login.into()).await;
    Ok(done)
}

pub async fn log_out(link: &Link, watched: &watch::Sender<Watched>) -> Result<String> {
    let address = link.at.client.need_hub()?.address().clone();
    let (_, problem) = forge::log_out(&link.at.home).await?;
    switch_to(link, watched, Account::anonymous(address)).await;
    problem.map_or(Ok("Logged out".to_owned()), |error| {
        Err(crate::error::Error {
            message: format!("Logged out, but the token could not be revoked. {error}"),
            hint: None,
            ..error
        })
    })
}
