//! The tools that `zz mcp` offers. Most are the forge's own, under the names that a hub's API has.

use std::sync::Arc;

use rmcp::model::ToolAnnotations;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::forge::ops::{Audience, Tool};

pub const INSTRUCTIONS: &str = "zz is a queue of work on git repos. A task is an Ask. To do one: `ask_claim`, edit the files \
    at the `path` that it returns and nowhere else, then `changeset_submit`, and mend what that reports. To review: `ask_claim` \
    a `changeset_review`, then `ask_answer`. `ladder_search` finds code by plain words. `repo` may be left out inside a clone.";

/// Passed to the forge as they are.
pub const PLAIN: [Tool; 17] = {
    use Tool::*;
    [
        RepoList,
        AskPost,
        AskList,
        AskGet,
        AskQueryClaimable,
        LanePropose,
        LaneGet,
        LaneList,
        LadderRead,
        LadderTree,
        LadderSearch,
        LadderWriteRung,
        InsightAdd,
        InsightList,
        GitLog,
        GitDiff,
        GitShowFile,
    ]
};

type Fields = &'static [(&'static str, &'static str)];

/// These go through the claims that this process holds. Each has its description, and its fields past `repo` and `id`.
const ON_CLAIMS: [(Tool, &str, Fields); 4] = [
    (
        Tool::AskClaim,
        "Claim an Ask, or without `id` the next task. Returns the `path` of its checkout, and what is to be done there. The claim lasts until you submit, answer or release it, or this server ends.",
        &[],
    ),
    (
        Tool::ChangesetSubmit,
        "Verify, commit and submit for review the files of a task that you have claimed. If something is wrong, the claim stays: mend it, and submit again. Do not commit yourself.",
        &[("summary", "What you changed and why, for the reviewer.")],
    ),
    (
        Tool::AskAnswer,
        "Answer a review or a request. `grant` approves a change, which then lands. `deny` sends it back to its author with the reason.",
        &[("verdict", "`grant`, `deny` or `complete`."), ("reason", "Why.")],
    ),
    (Tool::AskRelease, "Give up a claim. The files are kept in the task's shard.", &[]),
];

fn described(tool: Tool, description: String, schema: Value) -> rmcp::model::Tool {
    let only_reads = tool.audience() == Audience::Anyone || tool == Tool::AskQueryClaimable;
    let schema = Arc::new(schema.as_object().cloned().unwrap_or_default());
    let annotations = ToolAnnotations::new().read_only(only_reads).destructive(false).open_world(false);
    rmcp::model::Tool::new(<&str>::from(tool), description, schema).with_annotations(annotations)
}

fn plain(tool: Tool) -> rmcp::model::Tool {
    let mut generator = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
    let [mut schema, _] = tool.schemas(&mut generator).map(Value::from);
    let description = schema.as_object_mut().and_then(|it| it.shift_remove("description")).unwrap_or_default();
    let optional = ["repo", "repos", "kind", "payload"].map(|name| json!(name));
    let is_needed = |name: &Value| !optional[..if tool == Tool::AskPost { 4 } else { 2 }].contains(name);
    schema.get_mut("required").and_then(Value::as_array_mut).into_iter().for_each(|names| names.retain(is_needed));
    if tool == Tool::AskPost {
        schema["properties"]["description"] =
            json!({ "type": "string", "description": "A task, in place of `kind` and `payload`." });
        schema["properties"]["payload"] = json!({ "type": "object" });
    }
    described(tool, description.as_str().unwrap_or_default().to_owned(), schema)
}

pub fn all() -> Vec<rmcp::model::Tool> {
    let on_claim = |(tool, description, fields): (Tool, &str, Fields)| {
        let all = [("repo", "The repo's name."), ("id", "The Ask's id.")].iter().chain(fields);
        let properties =
            Value::from_iter(all.map(|(name, about)| (*name, json!({ "type": "string", "description": about }))));
        let required = [("id", tool != Tool::AskClaim), ("verdict", tool == Tool::AskAnswer)];
        let required = Vec::from_iter(required.into_iter().filter(|(_, is)| *is).map(|(name, _)| name));
        described(
            tool,
            description.to_owned(),
            json!({ "type": "object", "properties": properties, "required": required }),
        )
    };
    ON_CLAIMS.map(on_claim).into_iter().chain(PLAIN.map(plain)).collect()
}
