//! The local forge, served over HTTP: the API, git, sign-in and a few pages. It never runs a repo's code.

mod api;
mod backup;
mod door;
mod events;
mod git;
mod observe;
mod oidc;
mod openapi;
mod pages;
mod place;
mod sign_in;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use serde_json::json;
use tokio::net::TcpSocket;
use tokio_util::sync::CancellationToken;

pub use backup::{back_up, restore};
pub use oidc::Oidc;
pub use place::Place;

use crate::error::{Context, Error, Result};
use crate::forge::{Hosted, HubAddress};

/// How long requests under way have to finish at a shutdown.
const LAST_ORDERS: Duration = Duration::from_secs(30);
const TEND_INTERVAL: Duration = Duration::from_secs(1);
const TENDS_PER_SWEEP: u32 = 300;
/// A fleet reconnects all at once after a restart.
const BACKLOG: u32 = 4096;

pub struct Options {
    pub place: Place,
    pub listen: SocketAddr,
    /// How clients and browsers reach it, if that is not `listen`.
    pub url: Option<HubAddress>,
    pub oidc: Option<Oidc>,
    pub push_bytes: u64,
    pub requests_per_second: u32,
}

/// What it tells its operator once it listens.
#[derive(serde::Serialize)]
pub struct Ready {
    pub listen: SocketAddr,
    pub url: HubAddress,
    /// As long as nobody could get in otherwise.
    pub invite: Option<String>,
}

struct Hub {
    forge: Hosted,
    url: HubAddress,
    oidc: Option<Oidc>,
    limits: door::Limits,
    board: events::Board,
    git: git::Service,
    observer: observe::Observer,
    /// Not for clients to see.
    folders: [PathBuf; 2],
    stop: CancellationToken,
}

type Shared = axum::extract::State<Arc<Hub>>;

impl Hub {
    /// Runs `work` where it may block.
    async fn with<T: Send + 'static>(&self, work: impl FnOnce(&Hosted) -> Result<T> + Send + 'static) -> Result<T> {
        let forge = self.forge.clone();
        crate::threads::apart(move || work(&forge)).await
    }
}

pub fn invite_link(url: &HubAddress, secret: &str) -> String {
    format!("{url}/invite/{secret}")
}

fn routes(hub: &Arc<Hub>) -> Router {
    let git = Router::new()
        .route("/{owner}/{repo}/info/refs", get(git::advertise))
        .route("/{owner}/{repo}/git-upload-pack", post(git::upload))
        .route("/{owner}/{repo}/git-receive-pack", post(git::receive))
        .layer(tower_http::decompression::RequestDecompressionLayer::new());
    let pages = Router::new()
        .route("/", get(pages::repos))
        .route("/style.css", get(pages::style))
        .route("/{owner}/{repo}", get(pages::lanes))
        .route("/{owner}/{repo}/lanes/{lane}", get(pages::lane))
        .route("/{owner}/{repo}/ladder", get(pages::ladder))
        .route("/sign-in", get(sign_in::choose).post(sign_in::paste_invite))
        .route("/sign-in/oidc", get(sign_in::leave_for_provider))
        .route("/sign-in/callback", get(sign_in::return_from_provider))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/invite/{secret}", get(sign_in::show_invite).post(sign_in::accept_invite))
        .route("/login/{code}", get(sign_in::show_login).post(sign_in::approve_login))
        .layer(axum::extract::DefaultBodyLimit::max(door::ANONYMOUS_BODY_BYTES))
        .layer(middleware::from_fn_with_state(hub.clone(), pages::frame));
    Router::new()
        .route("/api/tools/{tool}", post(api::call))
        .route("/api/repos/{owner}/{repo}/tools/{tool}", post(api::call))
        .route("/api/login", post(api::log_in))
        .route("/api/events", get(events::stream))
        .route("/api/openapi.json", get(openapi::serve))
        .route("/healthz", get(observe::health))
        .route("/metrics", get(observe::metrics))
        .merge(git)
        .merge(pages)
        .fallback(async || {
            Error::not_found("There is nothing at that address.").hint("The API is described at /api/openapi.json.")
        })
        .layer(middleware::from_fn_with_state(hub.clone(), observe::record))
        .with_state(hub.clone())
}

/// Serves until `stop`. `forge` has to outlive the runtime, as a database's connections close by blocking.
pub async fn serve(forge: Hosted, options: Options, stop: CancellationToken, ready: impl FnOnce(Ready)) -> Result<()> {
    let listener = listen(options.listen)?;
    let listen = listener.local_addr().context("listen")?;
    let url = options.url.map_or_else(|| own_address(listen), Ok)?;
    options.place.remember(&url)?;
    let hub = Arc::new(Hub {
        limits: door::Limits::new(options.requests_per_second),
        board: events::Board::default(),
        git: git::Service::new(&options.place.home(), options.push_bytes)?,
        observer: observe::Observer::start(),
        folders: [forge.store().repos().to_owned(), options.place.data],
        oidc: options.oidc,
        forge,
        url: url.clone(),
        stop: stop.clone(),
    });
    let (admits_by_itself, changes) = (hub.oidc.as_ref().is_some_and(Oidc::admits_anyone), hub.forge.changes());
    let begin = move |forge: &Hosted| {
        forge.tend()?;
        let invite = if admits_by_itself { None } else { forge.admission().first_invite()? };
        Ok((invite, forge.news_since(None)?.revision))
    };
    let (invite, revision) = hub.with(begin).await?;
    changes.map(|changes| tokio::spawn(events::pump(hub.clone(), changes, revision)));
    tokio::spawn(tend(hub.clone()));
    hub.observer.log("info", "listening", json!({ "address": listen, "url": url }));
    ready(Ready { listen, invite: invite.map(|secret| invite_link(&url, &secret)), url });

    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let serving = axum::serve(listener, routes(&hub).into_make_service_with_connect_info::<SocketAddr>());
    let overdue = async {
        stop.cancelled().await;
        hub.observer.log("info", "stopping", json!({}));
        tokio::time::sleep(LAST_ORDERS).await;
    };
    tokio::select! {
        served = serving.with_graceful_shutdown(stop.clone().cancelled_owned()).into_future() => served.context("serve")?,
        () = overdue => hub.observer.log("warning", "requests were broken off", json!({})),
    }
    hub.observer.finish().await;
    Ok(())
}

fn listen(address: SocketAddr) -> Result<tokio::net::TcpListener> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // Each worker holds two connections, and the usual soft limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(most.unwrap_or(u64::MAX).min(65_536)), maximum: most });
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind()
        .context(format_args!("listen on {address}"))
        .map_err(|error| error.hint("Give `--listen` another address or port."))
}

fn own_address(listen: SocketAddr) -> Result<HubAddress> {
    let host = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    if listen.ip().is_unspecified() {
        format!("http://{}:{}", host(), listen.port())
    } else {
        format!("http://{listen}")
    }
    .try_into()
}

/// Workers on a hub do not poll, so the hub itself looks for what sends no signal.
async fn tend(hub: Arc<Hub>) {
    let (mut was_well, mut was_busy) = (true, false);
    for round in (0..TENDS_PER_SWEEP).cycle() {
        let tended = hub.with(move |forge| if round == 0 { forge.forget_the_expired() } else { forge.tend() }).await;
        match (std::mem::replace(&mut was_well, tended.is_ok()), tended) {
            (true, Err(error)) => {
                hub.observer.log("error", "could not tend the queue", json!({ "error": error.message }))
            }
            (false, Ok(())) => hub.observer.log("info", "the queue is tended again", json!({})),
            _ => {}
        }
        if round == 0 {
            hub.limits.forget_the_quiet();
        }
        let has_calmed = std::mem::replace(&mut was_busy, hub.observer.was_busy()) && !was_busy;
        if has_calmed || round == 0 {
            tokio::task::spawn_blocking(crate::memory::release_freed);
        }
        tokio::time::sleep(TEND_INTERVAL).await;
    }
}
