//! The one way in which zz makes an HTTP client.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use reqwest::redirect::Policy;
use reqwest::{Client, Url};

use crate::error::{Context, Result};

pub fn is_on_this_machine(url: &str) -> bool {
    let is_loopback = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    Url::parse(url).is_ok_and(|url| url.host_str().is_some_and(is_loopback))
}

#[derive(PartialEq)]
pub enum Redirects {
    Anywhere,
    SameOrigin,
    /// A redirected POST would arrive as a GET, with no body.
    Never,
}

/// For the server at `base`, which may be silent for as long as `silence`.
pub fn client(base: &str, silence: Duration, redirects: Redirects) -> Result<Client> {
    let mut builder = Client::builder()
        .user_agent(concat!("zz/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .read_timeout(silence);
    if redirects == Redirects::SameOrigin {
        builder = builder.redirect(Policy::custom(|next| {
            let stays =
                next.previous().len() < 5 && next.previous().iter().all(|url| url.origin() == next.url().origin());
            if stays { next.follow() } else { next.stop() }
        }));
    }
    if redirects == Redirects::Never {
        builder = builder.redirect(Policy::none());
    }
    if is_on_this_machine(base) {
        builder = builder.no_proxy();
    }
    if base.starts_with("http:") {
        // Loading the system's certificates takes longer than a local request does.
        builder = builder.tls_certs_only([]);
    }
    builder
        .build()
        .context("set up HTTP")
        .map_err(|error| error.hint("Check the system's certificates and proxy variables."))
}

pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

/// The wait that a `Retry-After` header asks for.
pub fn retry_time(text: &str) -> Option<Duration> {
    seconds(text).or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}
