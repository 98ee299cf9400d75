//! GitHub's REST API, one request at a time, as GitHub asks.

use std::hash::Hasher;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use reqwest::header::HeaderMap;
use reqwest::{Client, Url};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Env, Home};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::protocol::Timestamp;
use crate::{net, text};

const PUBLIC_HOST: &str = "github.com";
/// A limit that lifts later than this ends the run, which can be resumed.
const LONGEST_WAIT: Duration = Duration::from_secs(150);
const MAX_TRIES: u32 = 4;

pub struct GitHub {
    client: Client,
    base: Url,
    token: Option<String>,
    /// The one that it is read from.
    variable: &'static str,
    cache: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Page {
    pub body: Value,
    pub next: Option<String>,
    etag: Option<String>,
}

type OnWait<'a> = &'a dyn Fn(Duration);

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn web_host(env: &Env) -> &str {
    env.get("GH_HOST").unwrap_or(PUBLIC_HOST)
}

impl GitHub {
    pub fn new(env: &Env, home: &Home) -> Result<Self> {
        let (base, tokens) = match (env.get("GITHUB_API_URL"), web_host(env)) {
            (Some(base), _) => (base.to_owned(), ["GH_TOKEN", "GITHUB_TOKEN"]),
            (None, PUBLIC_HOST) => ("https://api.github.com".to_owned(), ["GH_TOKEN", "GITHUB_TOKEN"]),
            (None, host) if host.ends_with(".ghe.com") => (format!("https://api.{host}"), ["GH_TOKEN", "GITHUB_TOKEN"]),
            (None, host) => (format!("https://{host}/api/v3"), ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"]),
        };
        let invalid = |_| {
            Error::invalid(format!("`{base}` is not an address for GitHub.")).hint("Check GITHUB_API_URL and GH_HOST.")
        };
        Ok(Self {
            client: net::client(&base, Duration::from_secs(60), net::Redirects::Anywhere)?,
            base: Url::parse(&base).map_err(invalid)?,
            variable: tokens[0],
            token: env.first_of(&tokens).map(str::to_owned),
            cache: home.cache()?.join("github"),
        })
    }

    /// The `owner/repo` that `target` is, or is the address of.
    pub fn repo_in(target: &str, env: &Env) -> Option<String> {
        let host = web_host(env);
        let starts = [format!("https://{host}/"), format!("git@{host}:"), format!("{host}/")];
        let path = starts.iter().find_map(|start| target.strip_prefix(start)).unwrap_or(target);
        let (owner, name) = path.trim_end_matches('/').trim_end_matches(".git").split_once('/')?;
        let is_plain = |part: &str, extra: &str| {
            !part.trim_matches('.').is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
        };
        (is_plain(owner, "-_") && is_plain(name, "-_.")).then(|| format!("{owner}/{name}"))
    }

    /// What git has to send in order to clone a private repo at `url`, if that is on this GitHub.
    pub fn git_authorization(&self, url: &str) -> Option<String> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https")?;
        let is_ours = url.host_str()? == self.base.host_str()?.trim_start_matches("api.");
        let token = self.token.as_ref().filter(|_| is_ours)?;
        Some(format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("x-access-token:{token}"))))
    }

    pub fn wait_note(wait: Duration) -> String {
        format!("GitHub asks for a pause. Waiting {}.", text::brief_duration(wait))
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.base.as_str().trim_end_matches('/'))
    }

    /// As `get`, but GitHub is asked only whether the page has changed, which costs nothing of the hourly limit.
    pub async fn get_again(&self, url: &str, on_wait: OnWait<'_>) -> Result<Page> {
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(url.as_bytes());
        let file = self.cache.join(format!("{:016x}.json", hasher.finish()));
        let known = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let page = self.request(url, known.unwrap_or_default(), on_wait).await?;
        // Without the copy, the page is only fetched again.
        let _ = std::fs::create_dir_all(&self.cache).and_then(|()| std::fs::write(file, serde_json::to_vec(&page)?));
        Ok(page)
    }

    pub async fn get(&self, url: &str, on_wait: OnWait<'_>) -> Result<Page> {
        self.request(url, Page::default(), on_wait).await
    }

    async fn request(&self, url: &str, known: Page, on_wait: OnWait<'_>) -> Result<Page> {
        if !Url::parse(url).is_ok_and(|url| url.origin() == self.base.origin()) {
            return Err(
                Error::failed(format!("GitHub's next page is on another server: {url}")).hint("Check GITHUB_API_URL.")
            );
        }
        let mut tries = 0;
        loop {
            tries += 1;
            let request = self
                .client
                .get(url)
                .header("accept", "application/vnd.github+json")
                .header("x-github-api-version", "2022-11-28");
            let request = self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth);
            let request = known.etag.iter().fold(request, |request, etag| request.header("if-none-match", etag));
            let offline =
                |error: Error| error.hint("Check your network, and run the command again: it carries on where it was.");
            let response = request.send().await.context("reach GitHub").map_err(offline)?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = response.bytes().await.context("read GitHub's answer").map_err(offline)?;
            match status {
                304 => return Ok(Page { next: next_link(&headers).or(known.next.clone()), ..known }),
                204 => return Ok(Page::default()),
                200 => {
                    let body = serde_json::from_slice(&body).context("read GitHub's answer").map_err(offline)?;
                    return Ok(Page {
                        body,
                        next: next_link(&headers),
                        etag: header(&headers, "etag").map(str::to_owned),
                    });
                }
                _ => {}
            }
            let said =
                serde_json::from_slice::<Value>(&body).ok().and_then(|body| Some(body["message"].as_str()?.to_owned()));
            let said = text::headline(&said.unwrap_or_default(), 300);
            match wait_for(status, &headers, &said, tries) {
                Some(wait) if wait <= LONGEST_WAIT && tries < MAX_TRIES => {
                    on_wait(wait);
                    tokio::time::sleep(wait).await;
                }
                wait => return Err(self.refusal(status, &said, wait)),
            }
        }
    }

    fn refusal(&self, status: u16, said: &str, wait: Option<Duration>) -> Error {
        let variable = self.variable;
        let token_hint = if self.token.is_some() {
            String::new()
        } else {
            format!(" With {variable} set, the limit is far higher.")
        };
        let (kind, hint) = match (status, wait) {
            (403 | 429, Some(wait)) => (
                ErrorKind::Failed,
                format!(
                    "Its rate limit lifts in {}. Run the command again then: it carries on where it was.{token_hint}",
                    text::brief_duration(wait)
                ),
            ),
            (404 | 410, _) => (ErrorKind::NotFound, format!("Check the name. A private repo needs {variable}.")),
            (401, _) => (ErrorKind::Invalid, format!("Check the token in {variable}.")),
            (403, _) => (ErrorKind::Forbidden, format!("Check what the token in {variable} may read.")),
            _ => (ErrorKind::Failed, "Run the command again: it carries on where it was.".to_owned()),
        };
        Error::new(kind, format!("GitHub answered {status}: {}.", said.trim_end_matches('.'))).hint(hint)
    }
}

/// How long to wait before trying again, if that could help.
fn wait_for(status: u16, headers: &HeaderMap, said: &str, tries: u32) -> Option<Duration> {
    let number = |name| header(headers, name)?.trim().parse::<u64>().ok();
    let until_reset = || {
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0))?;
        Some(reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()).saturating_add(1))
    };
    let back_off = (status == 429 || said.contains("secondary rate limit")).then_some(60 * u64::from(tries));
    match status {
        403 | 429 => number("retry-after").or_else(until_reset).or(back_off).map(Duration::from_secs),
        202 | 500.. => Some(Duration::from_millis(250 << tries)),
        _ => None,
    }
}

fn next_link(headers: &HeaderMap) -> Option<String> {
    let mut links = header(headers, "link")?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, about)| about.contains("rel=\"next\"")).map(|(url, _)| url.to_owned())
}
