//! A client of zz's that speaks JSON-RPC on its pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use serde_json::{Value, json};

use super::{World, wait_until};

/// Killed when dropped.
pub struct Rpc {
    child: Child,
    stdin: Option<ChildStdin>,
    lines: Receiver<String>,
    sent: u64,
    /// The notifications so far.
    pub heard: Vec<Value>,
}

impl Rpc {
    pub fn start(world: &World, args: &[&str]) -> Self {
        let mut child = world.command("zz", args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(child.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { stdin: child.stdin.take(), child, lines, sent: 0, heard: Vec::new() }
    }

    pub fn write(&mut self, line: impl AsRef<[u8]>) {
        self.stdin.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    pub fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }).to_string());
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.write(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string());
    }

    /// The next answer or request. Every line has to be a message.
    #[track_caller]
    pub fn next(&mut self) -> Value {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(60)).unwrap();
            let message: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("not protocol: {line}"));
            assert_eq!(message["jsonrpc"], "2.0");
            if message.get("id").is_some() {
                return message;
            }
            self.heard.push(message["params"].clone());
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let answer = self.next();
        answer.get("result").unwrap_or_else(|| panic!("{answer}")).clone()
    }

    #[track_caller]
    pub fn error_code(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.next()["error"]["code"].take()
    }

    /// Closes its stdin. It has to end by itself, and well.
    #[track_caller]
    pub fn hang_up(mut self) {
        self.stdin = None;
        wait_until("it has ended", || self.child.try_wait().unwrap().is_some());
        assert_eq!(self.child.wait().unwrap().code(), Some(0));
    }
}

impl Drop for Rpc {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
