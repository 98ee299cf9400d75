//! A sample repo with tasks, and a stand-in for a model that plays recorded edits. Everything else in a demo is real.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::error::{Context, Result};
use crate::forge::Client;
use crate::forge::ops::{AskPost, RepoAdd};
use crate::git::{Git, Remote};
use crate::protocol::{AskId, Repo, ReviewPolicy, SettingsPatch, Task};
use crate::provider::{Failure, Message, Model, OnText, Prompt, Reply, ToolCall};

/// A tool call's arguments with its name under `tool`, or closing words under `say`.
type Step = Map<String, Value>;

#[derive(Deserialize)]
pub struct Demo {
    verify: String,
    files: BTreeMap<String, String>,
    tasks: Vec<RecordedTask>,
    resolution: Vec<Step>,
    /// How long each recorded reply takes, so that a person can follow.
    #[serde(skip)]
    pace: Duration,
}

#[derive(Deserialize)]
struct RecordedTask {
    description: String,
    /// The position of a task that has to land first.
    after: Option<usize>,
    steps: Vec<Step>,
}

impl Demo {
    pub fn load(pace: Duration) -> Result<Self> {
        Ok(Self { pace, ..toml::from_str(include_str!("../assets/demo.toml")).context("read the demo")? })
    }

    /// Makes the sample as a clone in `folder`, links it, and posts its tasks.
    pub async fn set_up(&self, client: &Client, folder: &Path, review: ReviewPolicy) -> Result<Repo> {
        let files: Vec<_> = self.files.iter().map(|(path, content)| (path.as_str(), content.as_str())).collect();
        let (origin, path) = (folder.join("origin.git"), folder.join("wordkit"));
        Git::create(&origin, "main", &files, &client.caller().agent)?;
        Remote::on_disk(&origin.to_string_lossy()).clone_for_the_user("main", &path, &[])?;
        let settings = SettingsPatch {
            verify: Some(self.verify.clone()),
            prepare: Some(String::new()),
            review: Some(review),
            ..Default::default()
        };
        let repo = client.call(RepoAdd { path, name: None, settings }).await?.repo;
        let mut posted: Vec<AskId> = Vec::new();
        for task in &self.tasks {
            let after = task.after.and_then(|position| posted.get(position)).cloned().into_iter().collect();
            posted.push(
                client
                    .call(AskPost { after, ..AskPost::task(repo.slug.clone(), &Task::new(&task.description)) })
                    .await?
                    .id,
            );
        }
        Ok(repo)
    }

    fn next_step(&self, prompt: Prompt<'_>) -> Value {
        let request = prompt
            .messages
            .iter()
            .find_map(|message| if let Message::User(text) = message { Some(text.as_str()) } else { None });
        let request = request.unwrap_or_default();
        let task = self.tasks.iter().find(|task| request.contains(&task.description));
        let steps = match task {
            Some(_) if prompt.tools.iter().any(|tool| tool.name == "review") => {
                return json!({ "tool": "review", "approve": true, "reason": "A recorded approval. No model read this." });
            }
            Some(_) if request.contains("conflict marker") => &self.resolution[..],
            Some(task) => &task.steps,
            None => &[],
        };
        let turn = prompt.messages.iter().filter(|message| matches!(message, Message::Assistant { .. })).count();
        let unrecorded =
            || json!({ "say": "The demo has no recording for this. Run it with `--provider` to use a real model." });
        steps.get(turn).cloned().map_or_else(unrecorded, Value::Object)
    }
}

#[async_trait]
impl Model for Demo {
    fn label(&self) -> String {
        "recorded edits".to_owned()
    }

    fn is_on_this_machine(&self) -> bool {
        true
    }

    async fn stream(&self, prompt: Prompt<'_>, on_text: OnText<'_>) -> Result<Reply, Failure> {
        tokio::time::sleep(self.pace).await;
        let step = self.next_step(prompt);
        let text = step["say"].as_str().unwrap_or_default().to_owned();
        on_text(&text);
        let call = step["tool"].as_str().map(|name| ToolCall {
            name: name.to_owned(),
            arguments: step.to_string(),
            ..ToolCall::default()
        });
        Ok(Reply { text, calls: call.into_iter().collect(), ..Reply::default() })
    }
}
