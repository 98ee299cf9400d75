//! The pages. They have no script, and all that others wrote goes into them as text.

use axum::Extension;
use axum::extract::{Path, Query, Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, HOST, ORIGIN, REFERRER_POLICY, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::door::address_of;
use super::sign_in::Crumb;
use super::{Hub, Shared};
use crate::error::{Error, ErrorKind, Result};
use crate::forge::ops::{LadderRead, LadderSearch, LaneGet, LaneList, LaneLog, Operation, RepoGet, RepoList};
use crate::ladder::{caveat, describe_source};
use crate::protocol::{AgentId, ROOT_RUNG, Repo, Rung, Timestamp, age, limits};
use crate::store::{Pass, PassKind};
use crate::text::{self, headline};

const ROWS: usize = 200;
const POLICY: &str =
    "default-src 'none'; style-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The browser's session, if it has one.
#[derive(Clone)]
pub struct Reader(pub Option<Pass>);

impl Reader {
    pub fn person(&self) -> Option<&AgentId> {
        self.0.as_ref()?.agent.as_ref()
    }

    async fn call<O: Operation<Output: Send + 'static>>(&self, hub: &Hub, operation: O) -> Result<O::Output> {
        let (pass, request) = (self.0.clone(), operation.into());
        let response = hub.with(move |forge| forge.serve(pass.as_ref(), None, request)).await?;
        O::output(response)
    }

    async fn repo(&self, hub: &Hub, owner: &str, name: &str) -> Result<Repo> {
        let name = format!("{owner}/{}", name.strip_suffix(".git").unwrap_or(name));
        self.call(hub, RepoGet { name }).await.map_err(|error| match (error.kind, self.person()) {
            (ErrorKind::NotFound, None) => {
                Error::unauthorized("There is no such public repo.").hint("Sign in to see private ones.")
            }
            (ErrorKind::NotFound, _) => Error::not_found("There is no such repo, or you have no Role in it."),
            _ => error,
        })
    }
}

/// What goes inside the frame.
#[derive(Clone)]
pub struct Page {
    title: String,
    main: Markup,
}

impl Page {
    pub fn new(title: &str, main: Markup) -> Self {
        Self { title: headline(title, 100), main }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

async fn admit(hub: &Hub, parts: &Parts) -> Result<Reader> {
    // A cookie goes with a form on a page at another port too.
    let is_ours = |origin: &str| {
        origin == hub.url.to_string()
            || parts.headers.get(HOST).is_some_and(|host| origin.split_once("://").is_some_and(|(_, it)| host == it))
    };
    if !parts.method.is_safe() && parts.headers.get(ORIGIN).is_some_and(|origin| !origin.to_str().is_ok_and(is_ours)) {
        return Err(Error::forbidden("That form was not on this hub's pages."));
    }
    let pass = match hub.cookie(&parts.headers, Crumb::Session) {
        Some(secret) => hub.with(move |forge| forge.admission().check(PassKind::Session, &secret)).await?,
        None => None,
    };
    super::observe::note_visitor(parts, pass.as_ref());
    hub.limits.check(pass.as_ref(), address_of(parts)).map(|()| Reader(pass))
}

/// Finds the reader, and puts the page or its refusal in the frame that all share.
pub async fn frame(State(hub): Shared, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    let (reader, response) = match admit(&hub, &parts).await {
        Ok(reader) => {
            parts.extensions.insert(reader.clone());
            (reader, next.run(Request::from_parts(parts, body)).await)
        }
        Err(error) => (Reader(None), error.into_response()),
    };
    let refusal = response.extensions().get::<Error>().map(|error| hub.for_a_client(error)).map(
        |Error { message, hint, .. }| {
            Page::new(&message, html! { h1 { (text::printable(&message)) } p { (hint.unwrap_or_default()) } })
        },
    );
    let Some(Page { title, main }) = refusal.or_else(|| response.extensions().get().cloned()) else { return response };
    let whole = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · zz" }
                link rel="stylesheet" href="/style.css";
            }
            body {
                header {
                    a href="/" { "zz" }
                    @match reader.person() {
                        Some(person) => { span.muted { (person) } form method="post" action="/sign-out" { button { "Sign out" } } },
                        None => a href="/sign-in" { "Sign in" },
                    }
                }
                main { (main) }
            }
        }
    };
    let (mut head, _) = response.into_parts();
    // It would have the browser ask for a password.
    head.headers.remove(WWW_AUTHENTICATE);
    head.headers.remove(axum::http::header::CONTENT_LENGTH);
    (head, [(CONTENT_SECURITY_POLICY, POLICY), (REFERRER_POLICY, "same-origin")], Html(whole.into_string()))
        .into_response()
}

pub async fn style() -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/css")], include_str!("../../assets/hub/style.css"))
}

#[derive(Deserialize)]
pub struct Asked {
    #[serde(default)]
    q: String,
    path: Option<String>,
}

fn search_box(query: &str, about: &str) -> Markup {
    html! { form { input type="search" name="q" value=(query) placeholder=(about) aria-label=(about); button { "Search" } } }
}

fn rest_of(all: usize) -> Markup {
    html! { @if all > ROWS { p.muted { "And " (all - ROWS) " more." } } }
}

pub async fn repos(
    State(hub): Shared,
    Extension(reader): Extension<Reader>,
    Query(asked): Query<Asked>,
) -> Result<Page> {
    let repos = reader.call(&hub, RepoList { query: Some(asked.q.clone()), only: None }).await?;
    Ok(Page::new(
        "Repos",
        html! {
            h1 { "Repos" }
            (search_box(&asked.q, "Name, owner or description"))
            table {
                @for repo in repos.iter().take(ROWS) {
                    tr {
                        td { a href={ "/" (repo.slug.in_url()) } { (repo.slug) } " " (visibility(repo)) }
                        td.muted { (headline(&repo.settings.description, 160)) }
                    }
                }
            }
            (rest_of(repos.len()))
            @if repos.is_empty() { p.muted { @if asked.q.is_empty() { "There is none that you can see." } @else { "None matches." } } }
            @if reader.person().is_some() {
                h2 { "From a terminal" }
                p { code { "zz login --api-base " (hub.url) } }
                p { "Then " code { "zz repo publish" } " in a clone moves it here, and " code { "zz repo create <name>" } " makes a new repo." }
            }
        },
    ))
}

fn visibility(repo: &Repo) -> Markup {
    html! { span.tag { @if repo.settings.public { "public" } @else { "private" } } }
}

fn of_repo(repo: &Repo, tab: &str, main: Markup) -> Page {
    let home = format!("/{}", repo.slug.in_url());
    Page::new(
        &format!("{tab} of {}", repo.slug),
        html! {
            h1 { (repo.slug) " " (visibility(repo)) }
            p.muted { (headline(&repo.settings.description, 300)) }
            p { code { "zz repo clone " (shell_words::quote(&repo.slug)) } }
            nav {
                @for (name, path) in [("Lanes", ""), ("Ladder", "/ladder")] {
                    a href={ (home) (path) } aria-current=[(name == tab).then_some("page")] { (name) }
                }
            }
            (main)
        },
    )
}

pub async fn lanes(
    State(hub): Shared,
    Extension(reader): Extension<Reader>,
    Path((owner, name)): Path<(String, String)>,
) -> Result<Page> {
    let repo = reader.repo(&hub, &owner, &name).await?;
    let lanes = reader.call(&hub, LaneList { repo: Some(repo.slug.clone()) }).await?;
    Ok(of_repo(
        &repo,
        "Lanes",
        html! {
            table {
                tr { th { "Lane" } th { "Status" } th { "Agent" } th { "Age" } th { "Objective" } }
                @for lane in lanes.iter().rev().take(ROWS) {
                    tr {
                        td.short { a href={ "/" (repo.slug.in_url()) "/lanes/" (lane.id) } { (lane.name) } }
                        td { span.tag { (lane.status) } }
                        td.short { (lane.agent.as_ref().map_or("", AgentId::short)) }
                        td.short.muted { (age(lane.created_at, Timestamp::now())) }
                        td { (headline(&lane.objective, 160)) }
                    }
                }
            }
            (rest_of(lanes.len()))
        },
    ))
}

pub async fn lane(
    State(hub): Shared,
    Extension(reader): Extension<Reader>,
    Path((owner, name, lane)): Path<(String, String, String)>,
) -> Result<Page> {
    let repo = reader.repo(&hub, &owner, &name).await?;
    let lane = reader.call(&hub, LaneGet { repo: repo.slug.clone(), lane: lane.into() }).await?;
    let entries = reader.call(&hub, LaneLog { repo: repo.slug.clone(), lane: Some(lane.id) }).await?;
    Ok(of_repo(
        &repo,
        "Lanes",
        html! {
            h2 { (lane.name) " " span.tag { (lane.status) } }
            p.text { (text::printable(&lane.objective)) }
            table {
                @for entry in entries.iter().rev().take(ROWS) {
                    tr {
                        td.short.muted { (age(entry.at, Timestamp::now())) }
                        td.short { (entry.entry_type) " " (entry.kind) " " code { (entry.ask) } }
                        td.short { (entry.actor.short()) }
                        td { (headline(&entry.summary(), 300)) }
                    }
                }
            }
            (rest_of(entries.len()))
        },
    ))
}

fn rungs<'a>(rungs: impl ExactSizeIterator<Item = &'a Rung>) -> Markup {
    let all = rungs.len();
    html! {
        table {
            @for rung in rungs.take(ROWS) {
                tr {
                    td { a href={ "?path=" (utf8_percent_encode(&rung.address(), NON_ALPHANUMERIC)) } { code { (headline(&rung.address(), 100)) } } }
                    td.short.muted { (rung.kind) }
                    td { (headline(&rung.summary, 200)) }
                }
            }
        }
        (rest_of(all))
    }
}

pub async fn ladder(
    State(hub): Shared,
    Extension(reader): Extension<Reader>,
    Path((owner, name)): Path<(String, String)>,
    Query(asked): Query<Asked>,
) -> Result<Page> {
    let repo = reader.repo(&hub, &owner, &name).await?;
    let shown = if asked.q.trim().is_empty() {
        let path = asked.path.unwrap_or_else(|| ROOT_RUNG.to_owned());
        let rung = reader.call(&hub, LadderRead { repo: repo.slug.clone(), path, commit: None }).await?;
        html! {
            h2 { code { (headline(&rung.address(), 200)) } " " span.tag { (caveat(&rung)) } }
            p.text { (text::printable(&rung.summary)) }
            @for source in &rung.sources { div.muted { "From " (text::printable(&describe_source(source, &rung))) } }
            p { (rungs(rung.children.iter())) }
        }
    } else {
        let search = LadderSearch {
            repos: vec![repo.slug.clone()],
            query: asked.q.clone(),
            kinds: Vec::new(),
            limit: limits::PAGE,
        };
        let hits = reader.call(&hub, search).await?;
        html! { (rungs(hits.iter().map(|hit| &hit.rung))) @if hits.is_empty() { p.muted { "Nothing matches." } } }
    };
    Ok(of_repo(&repo, "Ladder", html! { (search_box(&asked.q, "Paths, names and summaries")) (shown) }))
}
