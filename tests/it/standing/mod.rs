//! Standing agents, from their files to what their runs leave behind.

mod bounds;
mod check;
mod egress;
mod examples;
mod lifecycle;
mod runs;
mod sources;

use std::sync::{Arc, Mutex};

use crate::support::http::{self, Incoming};
use crate::support::model::{FakeModel, Request};
use crate::support::*;

const DATABASE: &str = ".zz/runtime/state/zz.db";

/// Takes each line of its latest instructions as a step: `<tool> <json>`, `bash <command>`, `fail`, or words to say.
fn puppet(request: &Request) -> Reply {
    let is_a_correction = |message: &&Value| text(&message["content"]).contains("Reply again");
    let told = request.messages().iter().rposition(|it| it["role"] == "user" && !is_a_correction(&it)).unwrap();
    let done = request.messages()[told..].iter().filter(|message| message["role"] == "assistant").count();
    let steps = text(&request.messages()[told]["content"]);
    let step = steps.lines().nth(done).unwrap_or("Done.");
    match step.split_once(' ').unwrap_or((step, "")) {
        ("fail", _) => Reply::Error(400, "", "That will not do."),
        ("bash", command) => bash(command),
        ("publish", event) => {
            let (event_type, payload) = event.split_once(' ').unwrap_or((event, "{}"));
            call("publish_event", json!({ "event_type": event_type, "payload": payload.parse::<Value>().unwrap() }))
        }
        (tool, arguments) => match ["read", "write", "post_ask"].into_iter().find(|name| *name == tool) {
            Some(tool) => call(tool, arguments.parse().unwrap()),
            None => say(step),
        },
    }
}

impl World {
    /// `front` is more of the front matter.
    fn agent(&self, slug: &str, front: &str, steps: &str) -> &Self {
        self.write(
            &format!("agents/{slug}.md"),
            format!("---\nname: {slug}\ndescription: It is {slug}.\n{front}\n---\n{steps}\n"),
        );
        self
    }

    #[track_caller]
    fn up(&self) -> Background {
        let runtime = self.start(&["up"]);
        runtime.wait_for("running, until");
        runtime
    }

    #[track_caller]
    fn reload_and_up(&self) -> Background {
        self.zz(&["reload"]).ok();
        self.up()
    }

    /// With the puppet as its model.
    #[track_caller]
    fn start_agents(&self) -> (FakeModel, Background) {
        (self.model(puppet), self.reload_and_up())
    }

    #[track_caller]
    fn publish(&self, event_type: &str, payload: Value) -> Value {
        self.json(&["event", "publish", event_type, &payload.to_string()])
    }

    #[track_caller]
    fn events(&self, event_type: &str) -> Vec<Value> {
        self.json(&["event", "list", "--type", event_type]).as_array().unwrap().clone()
    }

    fn status(&self) -> Value {
        self.zz(&["status", "--json"]).json()
    }

    /// The queue's counts, once nothing is active or waiting.
    #[track_caller]
    fn settled(&self) -> Value {
        let is_idle = |counts: &Value| counts["active"] == 0 && counts["waiting"] == 0;
        let mut work = Value::Null;
        wait_until("the queue is idle", || {
            work = self.status()["dispatch"].take();
            is_idle(&work["runs"]) && is_idle(&work["egress"])
        });
        work
    }

    #[track_caller]
    fn wait_for_runs(&self, completed: u64) {
        wait_until("the runs are completed", || {
            self.status()["dispatch"]["runs"]["completed"].as_u64() >= Some(completed)
        });
    }

    fn sql(&self, statement: &str) {
        rusqlite::Connection::open(self.clone.join(DATABASE)).unwrap().execute_batch(statement).unwrap();
    }
}

/// A webhook that keeps what it gets. `answer` has how many came before.
fn receiver(
    answer: impl Fn(usize) -> (u16, &'static str) + Send + Sync + 'static,
) -> (String, Arc<Mutex<Vec<Incoming>>>) {
    let got = Arc::<Mutex<Vec<_>>>::default();
    let kept = got.clone();
    let address = http::serve(move |incoming| {
        let mut got = kept.lock().unwrap();
        got.push(incoming);
        let number = got.len() - 1;
        drop(got);
        let (status, headers) = answer(number);
        (status, headers.to_owned(), String::new())
    });
    (format!("http://{address}/hook/secret-path"), got)
}
