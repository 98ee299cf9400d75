//! The OpenAPI document, made from the table of tools and from their types.

use axum::Json;
use axum::extract::State;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use strum::VariantArray;

use super::Shared;
use super::api::LogIn;
use super::door::Visitor;
use crate::error::Error;
use crate::forge::ops::{Audience, Tool};
use crate::protocol::{Entry, Identity};

const REFUSALS: [(&str, &str); 8] = [
    ("400", "The request is malformed"),
    ("401", "It has no token, or an unknown one"),
    ("403", "The caller's Role is too low, or the request names someone else"),
    ("404", "There is no such thing, or it is in a private repo"),
    ("409", "The state of things does not allow it"),
    ("413", "The body is too large"),
    ("429", "The caller is too fast"),
    ("503", "The database is away. Send it again, with the same Idempotency-Key"),
];

fn holding(key: &str, schema: &Value) -> Value {
    json!({ "application/json": { "schema": { "type": "object", "required": [key], "properties": { key: schema } } } })
}

fn responses(content: Value) -> Value {
    let refusals =
        REFUSALS.map(|(status, _)| (status.to_owned(), json!({ "$ref": format!("#/components/responses/{status}") })));
    Map::from_iter(
        [("200".to_owned(), json!({ "description": "Done", "content": content }))].into_iter().chain(refusals),
    )
    .into()
}

fn parameter(name: &str, place: &str, about: &str, schema: Value) -> Value {
    json!({ "name": name, "in": place, "required": place == "path", "description": about, "schema": schema })
}

fn post(name: &str, arguments: Value, result: &Value, parameters: Vec<Value>, is_open: bool) -> Value {
    json!({ "post": {
        "operationId": name,
        "description": arguments["description"].as_str().unwrap_or_default(),
        "parameters": parameters,
        "security": if is_open { json!([{}, { "token": [] }]) } else { json!([{ "token": [] }]) },
        "requestBody": { "required": true, "content": { "application/json": { "schema": arguments } } },
        "responses": responses(holding("result", result)),
    } })
}

/// The path of a tool that is about one repo names it, in place of its arguments.
fn path_of(tool: Tool, mut arguments: Value, result: &Value) -> (String, Value) {
    let (name, text) = (<&str>::from(tool), || json!({ "type": "string" }));
    let key = if tool == Tool::RepoGet {
        "name"
    } else if arguments["properties"].get("repos").is_some() {
        "repos"
    } else {
        "repo"
    };
    let is_of_a_repo = arguments["properties"].as_object_mut().and_then(|all| all.shift_remove(key)).is_some();
    arguments.as_object_mut().into_iter().for_each(|schema| schema.retain(|_, value| !value.is_null()));
    arguments.get_mut("required").and_then(Value::as_array_mut).into_iter().for_each(|all| all.retain(|it| it != key));
    let mut parameters = Vec::new();
    if is_of_a_repo {
        parameters.extend([
            parameter("owner", "path", "A username", text()),
            parameter("repo", "path", "The repo's name", text()),
        ]);
    }
    let is_open = tool.audience() == Audience::Anyone;
    let about =
        "Sent again with the same key within a day, the request gets its first answer, and has no second effect";
    parameters.extend((!is_open).then(|| parameter("Idempotency-Key", "header", about, text())));
    let path =
        if is_of_a_repo { format!("/api/repos/{{owner}}/{{repo}}/tools/{name}") } else { format!("/api/tools/{name}") };
    (path, post(name, arguments, result, parameters, is_open))
}

fn document(server: &str) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = Map::new();
    for &tool in Tool::VARIANTS.iter().filter(|tool| tool.audience() != Audience::Local) {
        let [arguments, result] = tool.schemas(&mut generator).map(Value::from);
        paths.extend([path_of(tool, arguments, &result)]);
    }
    let (login, identity) =
        (<LogIn as schemars::JsonSchema>::json_schema(&mut generator), generator.subschema_for::<Option<Identity>>());
    paths.insert("/api/login".into(), post("login", login.into(), &identity.into(), Vec::new(), true));
    generator.subschema_for::<Entry>();
    paths.insert("/api/events".into(), json!({ "get": {
        "operationId": "events",
        "description": "Server-sent events. Each `entry` has an Entry as its data, and its number as its id.",
        "security": [{}, { "token": [] }],
        "parameters": [
            parameter("repo", "query", "One repo, in place of those that the caller watches", json!({ "type": "string" })),
            parameter("only", "query", "Send no entries, but a signal: when an Ask opens, or after any change", json!({ "enum": ["work", "changes"] })),
            parameter("Last-Event-ID", "header", "Resume after this entry. 0 is the start", json!({ "type": "integer", "minimum": 0 })),
        ],
        "responses": responses(json!({ "text/event-stream": { "schema": { "type": "string" } } })),
    } }));
    let error = holding("error", &generator.subschema_for::<Error>().into());
    let refusals =
        REFUSALS.map(|(status, about)| (status.to_owned(), json!({ "description": about, "content": error })));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "zz hub",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Every tool is also at /api/tools/{tool}, with the repo among its arguments.",
        },
        "servers": [{ "url": server }],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "responses": Map::from_iter(refusals),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

pub async fn serve(State(hub): Shared, _: Visitor) -> Json<Value> {
    Json(document(&hub.url.to_string()))
}
