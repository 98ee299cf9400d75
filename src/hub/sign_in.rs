//! The pages by which a browser gets a session, and lends it to a waiting `zz login`.

use axum::extract::{Path, Query, State};
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, SET_COOKIE};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use cookie::{Cookie, SameSite};
use maud::html;
use serde::Deserialize;

use super::pages::{Page, Reader};
use super::{Hub, Oidc, Shared};
use crate::error::{Error, Result};
use crate::forge::new_secret;
use crate::protocol::short_code;

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Crumb {
    Session,
    /// The secret of a sign-in at the provider.
    Attempt,
    /// The `zz login` to come back to.
    Login,
}

impl Hub {
    /// Browsers share cookies between ports, so the name is this hub's own. The prefix keeps sibling domains out.
    fn cookie_name(&self, crumb: Crumb) -> String {
        format!("{}zz-{crumb}-{}", if self.url.is_encrypted() { "__Host-" } else { "" }, self.forge.id())
    }

    pub fn cookie(&self, headers: &HeaderMap, crumb: Crumb) -> Option<String> {
        let lines = headers.get_all(COOKIE).into_iter().filter_map(|line| line.to_str().ok());
        let found =
            lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == self.cookie_name(crumb));
        found.map(|cookie| cookie.value().to_owned()).filter(|value| !value.is_empty())
    }

    /// An empty value removes its cookie.
    fn redirect<const N: usize>(&self, to: &str, crumbs: [(Crumb, &str); N]) -> Response {
        let cookies = crumbs.map(|(crumb, value)| {
            let minutes = match crumb {
                _ if value.is_empty() => 0,
                Crumb::Session => 30 * 24 * 60,
                Crumb::Attempt | Crumb::Login => 10,
            };
            let cookie =
                Cookie::build((self.cookie_name(crumb), value)).path("/").http_only(true).same_site(SameSite::Lax);
            (
                SET_COOKIE,
                cookie.secure(self.url.is_encrypted()).max_age(cookie::time::Duration::minutes(minutes)).to_string(),
            )
        });
        (AppendHeaders(cookies), Redirect::to(to)).into_response()
    }

    fn welcome(&self, headers: &HeaderMap, session: &str) -> Response {
        let waiting = self.cookie(headers, Crumb::Login).filter(|code| is_a_code(code));
        let to = waiting.map_or("/".to_owned(), |code| format!("/login/{code}"));
        self.redirect(&to, [(Crumb::Session, session), (Crumb::Login, ""), (Crumb::Attempt, "")])
    }

    fn provider(&self) -> Result<(&Oidc, String)> {
        let oidc = self
            .oidc
            .as_ref()
            .ok_or_else(|| Error::not_found("This hub has no identity provider.").hint("Use an invite."))?;
        Ok((oidc, format!("{}/sign-in/callback", self.url)))
    }
}

fn is_a_code(code: &str) -> bool {
    code.len() >= 32 && code.len() <= 64 && code.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub async fn choose(State(hub): Shared) -> Page {
    Page::new(
        "Sign in",
        html! {
            h1 { "Sign in" }
            @if let Some(oidc) = &hub.oidc {
                p { a.button href="/sign-in/oidc" { "Sign in with " (oidc.label) } }
            }
            p { "With an invite, open its link or paste it here. Whoever runs this hub makes one with " code { "zz hub invite <your address>" } "." }
            form method="post" {
                input name="link" required autocomplete="off" placeholder="The invite's link" aria-label="The invite's link";
                button { "Use the invite" }
            }
        },
    )
}

#[derive(Deserialize)]
pub struct Pasted {
    link: String,
}

pub async fn paste_invite(Form(Pasted { link }): Form<Pasted>) -> Result<Redirect> {
    let secret = link.trim().rsplit('/').next().filter(|secret| is_a_code(secret));
    let secret = secret.ok_or_else(|| Error::invalid("That is not an invite's link.").hint("Paste all of it."))?;
    Ok(Redirect::to(&format!("/invite/{secret}")))
}

/// Opening the link uses nothing up, as mail and chat programs open links by themselves.
pub async fn show_invite(State(hub): Shared, Path(secret): Path<String>) -> Result<Page> {
    let invitee = hub.with(move |forge| forge.admission().invitee(&secret)).await?;
    Ok(Page::new(
        "Your invite",
        html! {
            h1 { "Your invite" }
            @match &invitee {
                Some(person) => p { "It signs you in as " b { (person) } ", and works once." },
                None => p { "You are the first here. Your address becomes your username." },
            }
            form method="post" {
                @if invitee.is_none() { input type="email" name="address" required placeholder="you@example.com" aria-label="Your address"; }
                button { "Accept" }
            }
        },
    ))
}

#[derive(Deserialize)]
pub struct Accepted {
    #[serde(default)]
    address: String,
}

pub async fn accept_invite(
    State(hub): Shared,
    Path(secret): Path<String>,
    headers: HeaderMap,
    Form(form): Form<Accepted>,
) -> Result<Response> {
    let session = hub.with(move |forge| forge.admission().redeem_for_session(&secret, &form.address)).await?;
    Ok(hub.welcome(&headers, &session))
}

pub async fn leave_for_provider(State(hub): Shared) -> Result<Response> {
    let ((oidc, callback), secret) = (hub.provider()?, new_secret()?);
    Ok(hub.redirect(&oidc.begin(callback, &secret).await?, [(Crumb::Attempt, &secret)]))
}

#[derive(Deserialize)]
pub struct Returned {
    code: Option<String>,
    #[serde(default)]
    state: String,
    #[serde(default)]
    error: String,
}

pub async fn return_from_provider(
    State(hub): Shared,
    headers: HeaderMap,
    Query(returned): Query<Returned>,
) -> Result<Response> {
    let (oidc, callback) = hub.provider()?;
    let secret = hub.cookie(&headers, Crumb::Attempt);
    let secret = secret.ok_or_else(|| {
        Error::forbidden("That sign-in took too long, or began elsewhere.")
            .hint(format!("Sign in again at {}.", hub.url))
    })?;
    let declined = || {
        Error::forbidden(format!("{} did not sign you in: {}", oidc.label, crate::text::headline(&returned.error, 60)))
    };
    let (address, is_allowed) =
        oidc.finish(callback, &secret, &returned.state, returned.code.clone().ok_or_else(declined)?).await?;
    let session = hub.with(move |forge| forge.admission().admit(&address, is_allowed)).await?;
    Ok(hub.welcome(&headers, &session))
}

pub async fn sign_out(State(hub): Shared, Extension(Reader(pass)): Extension<Reader>) -> Result<Response> {
    hub.with(move |forge| pass.iter().try_for_each(|pass| forge.admission().end(pass))).await?;
    Ok(hub.redirect("/", [(Crumb::Session, "")]))
}

fn checked(code: String) -> Result<String> {
    Some(code)
        .filter(|code| is_a_code(code))
        .ok_or_else(|| Error::not_found("That link is not whole.").hint("Copy all of it from the terminal."))
}

pub async fn show_login(
    State(hub): Shared,
    Path(code): Path<String>,
    Extension(reader): Extension<Reader>,
) -> Result<Response> {
    let code = checked(code)?;
    let Some(person) = reader.person() else { return Ok(hub.redirect("/sign-in", [(Crumb::Login, &code)])) };
    let page = html! {
        h1 { "Log in a terminal" }
        p { "It will act as " b { (person) } ". Go on only if you have just run " code { "zz login" } " yourself, and it shows this code:" }
        p.code { (short_code(&code)) }
        form method="post" { button { "Log it in" } }
    };
    Ok(Page::new("Log in a terminal", page).into_response())
}

pub async fn approve_login(
    State(hub): Shared,
    Path(code): Path<String>,
    Extension(reader): Extension<Reader>,
) -> Result<Response> {
    let code = checked(code)?;
    let Some(person) = reader.person().cloned() else { return Ok(hub.redirect("/sign-in", [(Crumb::Login, &code)])) };
    hub.with(move |forge| forge.admission().approve(&code, person)).await?;
    Ok(Page::new("Done", html! { h1 { "Done" } p { "You can go back to the terminal." } }).into_response())
}
