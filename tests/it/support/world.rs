//! A home, a clone and an environment of the test's own.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::model::{FakeModel, Reply, Request};
use super::{Background, Forge, Gate, Hub, Ran, text};

const ZZ: &str = env!("CARGO_BIN_EXE_zz");

pub struct World {
    pub root: PathBuf,
    /// The user's clone, where commands run.
    pub clone: PathBuf,
    env: RefCell<BTreeMap<String, String>>,
    files_made: Cell<u32>,
    /// Where the clone's repo is, unless that is on this machine.
    hub: OnceCell<Hub>,
    /// Bound and not listening: the address of a provider that is not running.
    _closed_port: tokio::net::TcpSocket,
    _folder: TempDir,
}

impl World {
    /// With no repository yet.
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let closed_port = tokio::net::TcpSocket::new_v4().unwrap();
        closed_port.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let bin = Path::new(ZZ).parent().unwrap().display();
        let env = [
            ("HOME", root.join("home").display().to_string()),
            ("PATH", format!("{bin}:{}", std::env::var("PATH").unwrap())),
            ("GIT_CEILING_DIRECTORIES", root.display().to_string()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
            ("OLLAMA_HOST", closed_port.local_addr().unwrap().to_string()),
            // In temp, so a sandboxed command can write there.
            ("SHARED", root.display().to_string()),
            ("TERM", "xterm-256color".into()),
            ("TZ", "UTC".into()),
        ];
        let world = Self {
            clone: root.join("app"),
            root,
            env: RefCell::new(env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()),
            files_made: Cell::new(0),
            hub: OnceCell::new(),
            _closed_port: closed_port,
            _folder: folder,
        };
        fs::create_dir(&world.clone).unwrap();
        world
            .write("../home/.gitconfig", "[user]\nname = You\nemail = you@example.com\n[init]\ndefaultBranch = main\n");
        world
    }

    /// With a clone that has one commit, and is not linked.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let world = Self::empty();
        files.iter().for_each(|(path, content)| world.write(path, content));
        world.sh("git init -q && git add -A && git commit -qm Start");
        world
    }

    pub fn small() -> Self {
        Self::with_files(&[("a.txt", "one\ntwo\nthree\n"), ("b.txt", "b\n"), (".gitignore", "*.log\n")])
    }

    /// With a small clone, whose repo is on the chosen forge and has the `settings` flags.
    pub fn linked(settings: &[&str]) -> Self {
        let world = Self::small();
        world.link(settings);
        world
    }

    /// For what only a repo on this machine does, such as landing in the user's own checkout.
    pub fn linked_here(settings: &[&str]) -> Self {
        let world = Self::small();
        world.zz(&[&["repo", "add"], settings].concat()).ok();
        world
    }

    /// On a hub, the clone is from then on kept level with the repo, as if changes landed in it.
    #[track_caller]
    pub fn link(&self, settings: &[&str]) {
        self.zz(&[&["repo", "add"], settings].concat()).ok();
        if self.join_the_chosen_forge().is_some() {
            self.zz(&["repo", "publish"]).ok();
        }
    }

    pub fn join_the_chosen_forge(&self) -> Option<&Hub> {
        (Forge::chosen() != Forge::Local).then(|| {
            self.hub.get_or_init(|| {
                let hub = Hub::start(self, &[]);
                hub.log_in(self, "you@example.com");
                hub
            })
        })
    }

    /// The flags by which the next commands are `person`'s, who is a Maintainer.
    pub fn become_a_colleague<'a>(&self, person: &'a str) -> Vec<&'a str> {
        let Some(hub) = self.hub.get() else { return vec!["--agent", person] };
        self.zz(&["repo", "grant", person, "maintainer"]).ok();
        self.set_env("ZZ_ID", hub.id_of(self, person));
        Vec::new()
    }

    /// The git folder of the clone's repo, from the clone.
    pub fn repo_dir(&self) -> String {
        self.published_dir().unwrap_or_else(|| ".git".to_owned())
    }

    fn published_dir(&self) -> Option<String> {
        let names = fs::read_dir(self.hub.get().map(|_| self.root.join("hub/repos"))?)
            .ok()?
            .flatten()
            .map(|entry| entry.file_name());
        names
            .flat_map(|name| name.into_string())
            .find(|name| name.starts_with("app-"))
            .map(|name| format!("../hub/repos/{name}"))
    }

    fn pull(&self) {
        let script = r#"git fetch -q --prune $0 +refs/heads/main:refs/level '+refs/zz/*:refs/zz/*' '+refs/notes/*:refs/notes/*'
            git fetch -q ~/.zz/mirrors/app-*.git 'refs/zz/rescued/*:refs/zz/rescued/*'; git merge -q --ff-only refs/level"#;
        self.published_dir().map(|dir| self.command("sh", &["-c", script, &dir]).output().unwrap());
    }

    fn push(&self) {
        let script = "git merge-base --is-ancestor main refs/level || git push -q --no-verify $0 main; git push -qf --no-verify --prune $0 'refs/tags/*:refs/tags/*'";
        self.published_dir().map(|dir| self.command("sh", &["-c", script, &dir]).output().unwrap());
    }

    /// On this machine, a dead worker's claim ends with it. A hub waits for its lease, so that is made short.
    pub fn expect_a_death(&self) {
        (Forge::chosen() != Forge::Local).then(|| self.configure(serde_json::json!({ "lease_ms": 2500 })));
    }

    pub fn wait_for_the_dead(&self) {
        let is_noticed = || self.json(&["ask", "list", "--status", "claimed"]).as_array().unwrap().is_empty();
        if Forge::chosen() == Forge::Local {
            assert!(is_noticed())
        } else {
            super::wait_until("the lease is over", is_noticed)
        }
    }

    pub fn set_env(&self, name: &str, value: impl ToString) {
        self.env.borrow_mut().insert(name.to_owned(), value.to_string());
    }

    /// Passes on the variables whose names start with one of `prefixes`.
    pub fn inherit_env(&self, prefixes: &[&str]) {
        let wanted = std::env::vars().filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)));
        self.env.borrow_mut().extend(wanted);
    }

    pub fn configure(&self, config: Value) {
        self.write("../home/.zz/config.json", config.to_string());
    }

    /// Serves `script` as the world's OpenAI-compatible provider.
    pub fn model(&self, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> FakeModel {
        let model = FakeModel::start(true, script);
        self.set_env("ZZ_PROVIDER", "openai");
        self.set_env("OPENAI_BASE_URL", format!("http://{}/v1", model.address));
        model
    }

    /// Serves `script` as an Ollama with one model, `tiny`.
    pub fn ollama(&self, calls_tools: bool, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> FakeModel {
        let model = FakeModel::start(calls_tools, script);
        self.set_env("OLLAMA_HOST", model.address);
        model
    }

    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(if program == "zz" { ZZ } else { program });
        command.args(args).current_dir(&self.clone).env_clear().envs(&*self.env.borrow()).stdin(Stdio::null());
        command
    }

    pub fn zz(&self, args: &[&str]) -> Ran {
        self.command("zz", args).output().unwrap().into()
    }

    pub fn zz_with_input(&self, args: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let mut command = self.command("zz", args);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // zz may refuse the input before it has all been written.
        let _ = child.stdin.take().unwrap().write_all(input.as_ref());
        child.wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        self.zz(&[args, &["--json"]].concat()).ok().json()
    }

    pub fn start(&self, args: &[&str]) -> Background {
        self.start_program("zz", args)
    }

    pub fn start_program(&self, program: &str, args: &[&str]) -> Background {
        Background::start(self.command(program, args), self.new_file("log"))
    }

    pub fn gate(&self) -> Gate {
        Gate(self.new_file("gate"))
    }

    fn new_file(&self, name: &str) -> PathBuf {
        self.root.join(format!("{name}{}", self.files_made.replace(self.files_made.get() + 1)))
    }

    /// Runs `script` in the clone, and returns what it printed. It has to succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).ok().stdout.trim_end().to_owned()
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        self.pull();
        let ran = self.command("sh", &["-ec", script]).output().unwrap().into();
        self.push();
        ran
    }

    /// `path` is relative to the clone.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.clone.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_script(&self, path: &str, script: &str) {
        self.write(path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.clone.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        self.pull();
        fs::read_to_string(self.clone.join(path)).unwrap_or_else(|cause| panic!("{path}: {cause}"))
    }

    pub fn exists(&self, path: &str) -> bool {
        self.pull();
        self.clone.join(path).exists()
    }

    /// `zz run`, with a model that gives `replies` in turn.
    pub fn run(&self, replies: Vec<Reply>, options: &[&str]) -> (Ran, FakeModel) {
        let model = self.model(super::model::scripted(replies));
        (self.zz(&[&["run", "-i", "Do it"], options].concat()), model)
    }

    /// All that is staged, unstaged and untracked, with its content, and where `HEAD` is.
    pub fn state(&self) -> String {
        self.sh("git rev-parse HEAD; git status --porcelain -uall; git diff --cached --binary; git diff --binary
            git ls-files -z --others --exclude-standard | xargs -0r cat")
    }

    /// Posts a task, and returns its id.
    #[track_caller]
    pub fn post(&self, task: &str) -> String {
        text(&self.json(&["repo", "ask", task])["id"])
    }

    #[track_caller]
    pub fn ask(&self, id: &str) -> Value {
        self.json(&["ask", "show", id])
    }

    #[track_caller]
    pub fn lane_of(&self, id: &str) -> Value {
        self.json(&["lane", "show", &text(&self.ask(id)["work_lane"])])
    }

    /// A file as the shard of task `id` has it.
    #[track_caller]
    pub fn in_shard(&self, id: &str, path: &str) -> String {
        self.sh(&format!("git show refs/zz/shards/{}:{path}", text(&self.ask(id)["work_lane"])))
    }

    #[track_caller]
    pub fn asks(&self, kind: &str, status: &str) -> Vec<Value> {
        self.json(&["ask", "list", "--kind", kind, "--status", status]).as_array().unwrap().clone()
    }

    /// The id of the one Ask of this kind and status.
    #[track_caller]
    pub fn the(&self, kind: &str, status: &str) -> String {
        let asks = self.asks(kind, status);
        assert_eq!(asks.len(), 1, "{status} {kind}:\n{}", self.zz(&["ask", "list"]).stdout);
        text(&asks[0]["id"])
    }

    /// Runs a worker until it is idle.
    pub fn work(&self, options: &[&str]) -> Ran {
        self.zz(&[&["work", "--until-idle"], options].concat())
    }

    /// Has a worker do every task, each of which is a shell command.
    pub fn run_tasks(&self) -> Ran {
        self.work(&["--exec", Self::RUN_TASK])
    }

    pub const RUN_TASK: &str = r#"eval "$ZZ_TASK""#;

    /// Posts the shell command `task`, and has it done. Returns the ids of the task and its review.
    #[track_caller]
    pub fn propose(&self, task: &str) -> (String, String) {
        let id = self.post(task);
        let left = self.work(&["--exec", Self::RUN_TASK, "--scope", "contributor", "--json"]).ok();
        (id, text(left.json()["to_review"].as_array().unwrap().last().unwrap_or_else(|| panic!("{}", left.stderr))))
    }

    /// Approves as a person, which also lands.
    #[track_caller]
    pub fn approve(&self, review: &str) -> Ran {
        self.zz(&["ask", "answer", review, "--grant"]).ok()
    }

    /// The tasks that have landed on main, oldest first.
    pub fn landed(&self) -> Vec<String> {
        let trailers = self.sh("git log --reverse --format='%(trailers:key=Zz-Ask,valueonly)' main");
        trailers.split_whitespace().map(str::to_owned).collect()
    }
}
