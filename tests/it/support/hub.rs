//! A real hub, on SQLite or on a real PostgreSQL.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::Value;

use super::{Background, Ran, World, text, wait_until};

/// Where the scenario tests keep their repos. `ZZ_TEST_FORGE` chooses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Forge {
    Local,
    Sqlite,
    Postgres,
}

impl Forge {
    pub fn chosen() -> Self {
        match std::env::var("ZZ_TEST_FORGE").as_deref() {
            Ok("sqlite") => Self::Sqlite,
            Ok("postgres") => Self::Postgres,
            Ok("local") | Err(_) => Self::Local,
            Ok(other) => panic!("ZZ_TEST_FORGE is {other}, and not local, sqlite or postgres"),
        }
    }
}

/// A server of its own, on a socket in its folder. It ends when its input does, however the tests end.
pub struct Postgres {
    folder: PathBuf,
    _keeper: Child,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let script = r#"read -r _; $AS pg_ctl -D "$0" -m immediate stop; rm -rf "$0""#;
        let mut keeper = Self::shell(script, &folder);
        let server = Self {
            _keeper: keeper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
            folder,
        };
        // A language's own order of text, as most servers have.
        server.run(r#"$AS initdb -D "$0" -U zz -N -E UTF8 --locale=C --locale-provider=icu --icu-locale=en"#);
        server.resume();
        server
    }

    fn shell(script: &str, folder: &PathBuf) -> Command {
        let mut command = Command::new("sh");
        // PostgreSQL does not run as root.
        let not_as_root =
            if rustix::process::geteuid().is_root() { "unshare --map-user=1000 --map-group=1000" } else { "" };
        command.args(["-c", script]).arg(folder).env("AS", not_as_root);
        command
    }

    fn run(&self, script: &str) {
        Ran::from(Self::shell(script, &self.folder).output().unwrap()).ok();
    }

    pub fn crash(&self) {
        self.run(r#"$AS pg_ctl -D "$0" -m immediate stop"#);
    }

    pub fn resume(&self) {
        // It refuses while any process from before a crash is still there.
        let start = r#"$AS pg_ctl -D "$0" -l "$0/log" -o "-k $0 -h '' -F" start"#;
        self.run(&format!(r#"for _ in $(seq 100); do {start} && exit; sleep 0.1; done; cat "$0/log"; false"#));
    }

    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        SHARED.get_or_init(Self::start)
    }

    pub fn new_database(&self) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("hub{}", MADE.fetch_add(1, Ordering::Relaxed));
        self.run(&format!(r#"createdb -h "$0" -U zz {name}"#));
        format!("postgres:///{name}?user=zz&host={}", self.folder.display())
    }
}

pub struct Hub {
    pub url: String,
    /// What it printed as it began to listen.
    pub ready: Value,
    pub process: Background,
    /// The flags that say where it keeps things.
    pub place: Vec<String>,
}

impl Hub {
    /// On PostgreSQL if that is the chosen forge.
    pub fn start(world: &World, flags: &[&str]) -> Self {
        let mut place = vec![format!("--data={}/hub", world.root.display())];
        place.extend(
            (Forge::chosen() == Forge::Postgres).then(|| format!("--database={}", Postgres::shared().new_database())),
        );
        Self::start_at(world, place, "127.0.0.1:0", flags)
    }

    pub fn start_at(world: &World, place: Vec<String>, listen: &str, flags: &[&str]) -> Self {
        let words = ["hub", "--json", "--listen", listen]
            .into_iter()
            .chain(place.iter().map(String::as_str))
            .chain(flags.iter().copied());
        let process = world.start(&Vec::from_iter(words));
        let ready = || {
            process
                .log()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|it| it["time"].is_null())
        };
        wait_until("the hub listens", || ready().is_some());
        let ready = ready().unwrap();
        assert!(ready["error"].is_null(), "{ready}");
        Self { url: format!("http://{}", text(&ready["listen"])), ready, process, place }
    }

    pub fn address(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    /// Runs `zz hub <words>` for this hub.
    pub fn run(&self, world: &World, words: &[&str]) -> Ran {
        world.zz(&Vec::from_iter(["hub"].iter().chain(words).copied().chain(self.place.iter().map(String::as_str))))
    }

    /// Invites `person`, and returns their `ZZ_ID`.
    pub fn id_of(&self, world: &World, person: &str) -> String {
        text(&self.run(world, &["invite", person, "--json"]).ok().json()["id"])
    }

    pub fn log_in(&self, world: &World, person: &str) {
        world.zz(&["login", self.run(world, &["invite", person]).ok().stdout.trim()]).ok();
    }
}
