//! A2A 0.3, as a difference from 1.0.

use serde_json::{Value, json};

const METHODS: [(&str, &str); 8] = [
    ("message/send", "SendMessage"),
    ("message/stream", "SendStreamingMessage"),
    ("tasks/get", "GetTask"),
    ("tasks/cancel", "CancelTask"),
    ("tasks/resubscribe", "SubscribeToTask"),
    ("tasks/list", "ListTasks"),
    ("tasks/pushNotificationConfig/set", "CreateTaskPushNotificationConfig"),
    ("tasks/pushNotificationConfig/get", "GetTaskPushNotificationConfig"),
];

pub fn method(old: &str) -> Option<&'static str> {
    METHODS.iter().find(|(name, _)| *name == old).map(|(_, new)| *new)
}

pub fn upgrade(params: &mut Value) {
    if let Some(role) = params.pointer_mut("/message/role") {
        *role = format!("ROLE_{}", role.as_str().unwrap_or_default().to_uppercase()).into();
    }
    if let Some(Value::Object(configuration)) = params.get_mut("configuration") {
        let returns = configuration.get("blocking") == Some(&false.into());
        configuration.insert("returnImmediately".to_owned(), returns.into());
    }
}

pub fn downgrade(mut result: Value) -> Value {
    let wrapped =
        ["task", "statusUpdate", "artifactUpdate"].iter().find_map(|key| result.get_mut(key).map(Value::take));
    let mut result = wrapped.unwrap_or(result);
    tag(&mut result);
    result
}

fn tag(value: &mut Value) {
    let fields = match value {
        Value::Array(items) => return items.iter_mut().for_each(tag),
        Value::Object(fields) => fields,
        _ => return,
    };
    fields
        .iter_mut()
        .filter(|(name, _)| !["metadata", "data"].contains(&name.as_str()))
        .for_each(|(_, field)| tag(field));
    for (name, prefix) in [("state", "TASK_STATE_"), ("role", "ROLE_")] {
        let word = fields
            .get(name)
            .and_then(|it| it.as_str()?.strip_prefix(prefix))
            .map(|it| it.to_lowercase().replace('_', "-"));
        fields.extend(word.map(|word| (name.to_owned(), word.into())));
    }
    let has = |name| fields.contains_key(name);
    let kinds = [
        (has("messageId"), "message"),
        (has("text"), "text"),
        (has("artifact"), "artifact-update"),
        (has("status") && has("taskId"), "status-update"),
        (has("status") && has("id"), "task"),
    ];
    let Some((_, kind)) = kinds.into_iter().find(|(applies, _)| *applies) else { return };
    if kind == "status-update" {
        let is_final = !matches!(fields["status"]["state"].as_str(), Some("submitted" | "working"));
        fields.insert("final".to_owned(), json!(is_final));
    }
    fields.insert("kind".to_owned(), kind.into());
}
