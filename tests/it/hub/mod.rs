//! What only a hub does. The scenario tests run against one too, as `ZZ_TEST_FORGE` chooses.

mod accounts;
mod api;
mod app;
mod browser;
mod cluster;
mod git;
mod operations;
mod publish;
mod roles;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::ops::Deref;

use crate::support::*;

const YOU: &str = "you@example.com";
const OTHER: &str = "other@example.com";
const APP: &str = "you@example.com/app";

/// A hub with the repo `app`, whose owner is logged in and has its clone.
struct Team {
    world: World,
    hub: Hub,
}

impl Deref for Team {
    type Target = World;
    fn deref(&self) -> &World {
        &self.world
    }
}

impl Team {
    fn with_flags(hub_flags: &[&str], settings: &[&str]) -> Self {
        let world = World::linked_here(settings);
        let hub = Hub::start(&world, hub_flags);
        hub.log_in(&world, YOU);
        world.zz(&["repo", "publish"]).ok();
        Self { world, hub }
    }

    fn new() -> Self {
        Self::with_flags(&[], &[])
    }

    fn api(&self, person: &str) -> Api {
        Api::new(&self.hub, &self.hub.id_of(self, person))
    }

    /// Another person's machine, logged in, with a clone of `app` if they have a `role` in it.
    fn colleague(&self, person: &str, role: Option<&str>) -> World {
        let theirs = World::empty();
        theirs.zz(&["login", self.hub.run(self, &["invite", person]).ok().stdout.trim()]).ok();
        if let Some(role) = role {
            self.zz(&["repo", "grant", APP, person, role]).ok();
            theirs.zz(&["repo", "clone", APP, "."]).ok();
        }
        theirs
    }
}

#[derive(Debug)]
struct Answer {
    status: u16,
    head: String,
    body: String,
}

impl Answer {
    #[track_caller]
    fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    fn result(self) -> Value {
        serde_json::from_str::<Value>(&self.is(200).body).unwrap()["result"].take()
    }

    #[track_caller]
    fn refuses(self, status: u16, cause: &str) {
        let body: Value = serde_json::from_str(&self.is(status).body).unwrap();
        assert_has(&text(&body["error"]["message"]), cause);
    }

    fn cookie(&self) -> String {
        let line = self.head.lines().find(|line| line.starts_with("set-cookie: zz-session")).unwrap();
        format!("Cookie: {}\r\n", line["set-cookie: ".len()..].split(';').next().unwrap())
    }
}

/// Bare HTTP, which sends a path exactly as it is given.
#[derive(Clone)]
struct Api {
    address: String,
    headers: String,
}

impl Api {
    /// With an empty `id`, it has no token.
    fn new(hub: &Hub, id: &str) -> Self {
        let headers =
            id.rsplit_once(':').map(|(_, token)| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        Self { address: hub.address().to_owned(), headers }
    }

    fn with(&self, header: &str) -> Self {
        Self { headers: format!("{}{}\r\n", self.headers, header.trim_end()), ..self.clone() }
    }

    fn open(&self, method: &str, path: &str, length: usize, body: &[u8]) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        let head = format!(
            "{method} {path} HTTP/1.0\r\nHost: {}\r\nContent-Length: {length}\r\n{}\r\n",
            self.address, self.headers
        );
        // The hub may refuse before it has read it all.
        let _ = stream.write_all(&[head.as_bytes(), body].concat());
        stream
    }

    fn read(mut stream: TcpStream) -> Answer {
        let mut bytes = Vec::new();
        let _ = stream.read_to_end(&mut bytes);
        let all = String::from_utf8_lossy(&bytes);
        let (head, body) = all.split_once("\r\n\r\n").unwrap();
        Answer { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    fn get(&self, path: &str) -> Answer {
        Self::read(self.open("GET", path, 0, b""))
    }

    fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Answer {
        Self::read(self.open("POST", path, body.as_ref().len(), body.as_ref()))
    }

    fn submit(&self, path: &str, form: &str) -> Answer {
        self.with("Content-Type: application/x-www-form-urlencoded").post(path, form)
    }

    /// A tool in the repo `app`.
    fn call(&self, tool: &str, arguments: Value) -> Answer {
        self.post(&format!("/api/repos/{APP}/tools/{tool}"), arguments.to_string())
    }

    fn post_task(&self, description: &str) -> Answer {
        self.call("ask_post", json!({ "kind": "work", "payload": { "description": description } }))
    }

    /// The lines of an event stream.
    fn events(&self, query: &str) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.open("GET", &format!("/api/events{query}"), 0, b"")).lines().map_while(Result::ok)
    }

    /// The same person's browser, signed in by an invite.
    fn browser_of(hub: &Hub, world: &World, person: &str) -> Self {
        let (link, nobody) = (hub.run(world, &["invite", person]).ok().stdout, Self::new(hub, ""));
        nobody.with(&nobody.submit(link.trim().trim_start_matches(&hub.url), "").is(303).cookie())
    }
}

/// Stands in front of hubs, as a load balancer does. An answer to a request for which `loses` holds goes missing.
fn relay(hubs: Vec<String>, loses: impl Fn(&str) -> bool + Send + Sync + 'static) -> String {
    let (listener, loses) = (TcpListener::bind("127.0.0.1:0").unwrap(), std::sync::Arc::new(loses));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (turn, client) in listener.incoming().flatten().enumerate() {
            let Some(hub) =
                hubs.iter().cycle().skip(turn % hubs.len()).take(hubs.len()).find_map(|it| TcpStream::connect(it).ok())
            else {
                continue;
            };
            let is_lost = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
            for (is_request, from, to) in [(true, &client, &hub), (false, &hub, &client)] {
                let (mut from, mut to, loses, is_lost) =
                    (from.try_clone().unwrap(), to.try_clone().unwrap(), loses.clone(), is_lost.clone());
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || {
                    let (mut piece, order) = ([0; 16384], std::sync::atomic::Ordering::SeqCst);
                    while let Ok(length @ 1..) = from.read(&mut piece) {
                        is_lost.fetch_or(is_request && loses(&String::from_utf8_lossy(&piece[..length])), order);
                        if (!is_request && is_lost.load(order)) || to.write_all(&piece[..length]).is_err() {
                            break;
                        }
                    }
                    let _ = to.shutdown(Shutdown::Both);
                });
            }
        }
    });
    url
}
