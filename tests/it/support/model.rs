//! A scripted model on a real socket, which speaks chat completions and Ollama's API.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::http::{self, Incoming, Outgoing};

#[derive(Clone)]
pub struct Request {
    pub body: Value,
    pub authorization: Option<String>,
    pub at: Instant,
    /// How many requests for a reply came before it.
    pub number: usize,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    fn contents_of<'a>(&'a self, role: &'a str) -> impl Iterator<Item = &'a str> {
        let of_role = self.messages().iter().filter(move |message| message["role"] == role);
        of_role.map(|message| message["content"].as_str().unwrap())
    }

    pub fn system(&self) -> &str {
        self.contents_of("system").next().unwrap()
    }

    /// The first thing that the model was told.
    pub fn opening(&self) -> &str {
        self.contents_of("user").next().unwrap()
    }

    pub fn task(&self) -> &str {
        self.opening().lines().find_map(|line| line.strip_prefix("Task: ")).unwrap_or_default()
    }

    pub fn last(&self) -> &str {
        self.messages().last().unwrap()["content"].as_str().unwrap()
    }

    pub fn tool_results(&self) -> Vec<&str> {
        self.contents_of("tool").collect()
    }

    /// How many replies the conversation has had.
    pub fn turn(&self) -> usize {
        self.contents_of("assistant").count()
    }

    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool["function"]["name"].as_str().unwrap()).collect()
    }

    pub fn is_review(&self) -> bool {
        self.tools().contains(&"review")
    }
}

#[derive(Clone)]
pub enum Reply {
    Say(String),
    Call(&'static str, Value),
    /// A call whose arguments stop half way, at the length limit.
    CutByLength(&'static str, Value),
    /// The same, because the connection drops.
    Dropped(&'static str, Value),
    /// A status, extra header lines and a message.
    Error(u16, &'static str, &'static str),
}

pub fn say(text: &str) -> Reply {
    Reply::Say(text.to_owned())
}

pub fn call(tool: &'static str, arguments: Value) -> Reply {
    Reply::Call(tool, arguments)
}

pub fn bash(command: &str) -> Reply {
    call("bash", json!({ "command": command }))
}

pub fn read(path: &str) -> Reply {
    call("read", json!({ "path": path }))
}

pub fn edit(path: &str, old: &str, new: &str) -> Reply {
    call("edit", json!({ "path": path, "old": old, "new": new }))
}

pub fn write(path: &str, content: &str) -> Reply {
    call("write", json!({ "path": path, "content": content }))
}

/// Approves every change, and for the task "create <path>" writes that file.
pub fn obedient(request: &Request) -> Reply {
    if request.is_review() {
        return call("review", json!({ "approve": true, "reason": "It does what was asked." }));
    }
    match (request.task().strip_prefix("create "), request.tool_results().len()) {
        (Some(path), 0) => call("write", json!({ "path": path, "content": format!("{path}\n") })),
        _ => say("Done."),
    }
}

/// An author that gives `replies` in turn and then finishes, and a reviewer that approves.
pub fn scripted(replies: Vec<Reply>) -> impl Fn(&Request) -> Reply {
    move |request| match replies.get(request.turn()) {
        _ if request.is_review() => obedient(request),
        reply => reply.cloned().unwrap_or_else(|| say("Done.")),
    }
}

pub struct FakeModel {
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl FakeModel {
    pub(super) fn start(calls_tools: bool, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let requests = Arc::<Mutex<_>>::default();
        let server = Server { calls_tools, script, requests: requests.clone() };
        Self { address: http::serve(move |incoming| server.serve(&incoming)), requests }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    pub fn results(&self) -> Vec<String> {
        self.conversation().tool_results().into_iter().map(str::to_owned).collect()
    }

    /// All that was sent to it.
    pub fn heard(&self) -> String {
        self.requests().iter().map(|request| request.body.to_string()).collect()
    }

    /// The last request of an author, which holds its whole conversation.
    pub fn conversation(&self) -> Request {
        self.requests().into_iter().rfind(|request| !request.is_review()).unwrap()
    }
}

struct Server<S> {
    calls_tools: bool,
    script: S,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl<S: Fn(&Request) -> Reply> Server<S> {
    fn serve(&self, incoming: &Incoming) -> Outgoing {
        let name = incoming.body["model"].as_str().unwrap_or_default();
        let capabilities = if self.calls_tools { json!(["completion", "tools"]) } else { json!(["completion"]) };
        let (status, headers, content) = match incoming.path.as_str() {
            "/v1/models" => (200, "", json!({ "data": [{ "id": "big" }, { "id": "small" }] }).to_string()),
            "/api/tags" => (200, "", json!({ "models": [{ "name": "tiny:latest", "size": 4e8 as u64 }] }).to_string()),
            "/api/show" if !name.starts_with("tiny") => {
                (404, "", json!({ "error": format!("model '{name}' not found") }).to_string())
            }
            "/api/show" => {
                let shown = json!({ "capabilities": capabilities, "model_info": { "llama.context_length": 8192 } });
                (200, "", shown.to_string())
            }
            path => match self.reply_to(incoming.body.clone(), incoming.header("authorization")) {
                Reply::Error(status, headers, message) => {
                    (status, headers, json!({ "error": { "message": message } }).to_string())
                }
                reply if path == "/api/chat" => (200, "", as_ollama(reply)),
                reply => (200, "content-type: text/event-stream\r\n", as_openai(reply)),
            },
        };
        (status, headers.to_owned(), content)
    }

    fn reply_to(&self, body: Value, authorization: Option<String>) -> Reply {
        let mut requests = self.requests.lock().unwrap();
        let request = Request { body, authorization, at: Instant::now(), number: requests.len() };
        requests.push(request.clone());
        drop(requests);
        (self.script)(&request)
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn as_openai(reply: Reply) -> String {
    let pieces = |name: &str, arguments: Value| {
        let arguments = arguments.to_string();
        let [first, rest] = halves(&arguments);
        vec![
            json!({ "tool_calls": [{ "index": 0, "id": "call", "function": { "name": name, "arguments": first } }] }),
            json!({ "tool_calls": [{ "index": 0, "function": { "arguments": rest } }] }),
        ]
    };
    let (deltas, ending) = match reply {
        Reply::Say(text) => (halves(&text).map(|half| json!({ "content": half })).into(), Some("stop")),
        Reply::Call(name, arguments) => (pieces(name, arguments), Some("tool_calls")),
        Reply::CutByLength(name, arguments) => (pieces(name, arguments)[..1].into(), Some("length")),
        Reply::Dropped(name, arguments) => (pieces(name, arguments)[..1].into(), None),
        Reply::Error(..) => unreachable!(),
    };
    let chunks = deltas.iter().map(|delta| json!({ "choices": [{ "index": 0, "delta": delta }] }).to_string());
    let end = ending.into_iter().flat_map(|reason| {
        [
            json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] }).to_string(),
            json!({ "choices": [], "usage": { "prompt_tokens": 100, "completion_tokens": 10 } }).to_string(),
            "[DONE]".to_owned(),
        ]
    });
    chunks.chain(end).map(|data| format!("data: {data}\n\n")).collect()
}

fn as_ollama(reply: Reply) -> String {
    let messages = match reply {
        Reply::Say(text) => halves(&text).map(|half| json!({ "role": "assistant", "content": half })).into(),
        Reply::Call(name, arguments) => {
            vec![json!({ "content": "", "tool_calls": [{ "function": { "name": name, "arguments": arguments } }] })]
        }
        _ => unreachable!(),
    };
    let end = json!({ "done": true, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10 });
    let frames = messages.into_iter().map(|message| json!({ "message": message, "done": false }));
    frames.chain([end]).map(|frame| format!("{frame}\n")).collect()
}
