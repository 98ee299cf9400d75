//! `--print-config`.

use serde_json::{Value, json};

use crate::agent::context::DEFAULT_BUDGET;
use crate::agent::{Flow, Setup};
use crate::cli::clone;
use crate::cli::context::Context;
use crate::error::Result;
use crate::git::Git;
use crate::provider::Provider;
use crate::secrets::MASK;

fn describe(provider: &Provider) -> Value {
    json!({
        "provider": provider.name, "model": provider.model, "base_url": provider.address(),
        "api_key": provider.key_source().map(|_| MASK), "api_key_from": provider.key_source(),
    })
}

pub async fn print(context: &Context, git: Option<Git>, setup: Setup, provider: &Result<Provider>) -> Result<()> {
    let (mut config, secrets, leeway) = (setup.config.clone(), setup.secrets.clone(), setup.leeway.clone());
    config.permissions.allow.extend(leeway.rules.allow);
    config.permissions.deny.extend(leeway.rules.deny);
    if let Some(git) = git {
        let project = clone::project(context, git, setup).await?;
        config.verify = project.verify_command(Flow::Autopilot, project.git.top()?, project.git.capture(&[])?.files);
        config.verify_timeout = Some(project.verify_timeout().as_secs_f64());
        if let Some(sandbox) = project.sandbox {
            (config.network, config.ports, config.readable) = (Some(sandbox.network), sandbox.ports, sandbox.readable);
        }
    }
    config.mode.get_or_insert_default();
    config.audit_scope.get_or_insert_default();
    config.log_mode.get_or_insert_default();
    config.context_chars.get_or_insert(DEFAULT_BUDGET);
    config.api_key = config.api_key.map(|_| MASK.to_owned());
    config.base_url = None;
    config.headers.values_mut().for_each(|value| MASK.clone_into(value));
    let servers = config.mcp_servers.values_mut().flat_map(|it| it.env.values_mut().chain(it.headers.values_mut()));
    servers.chain(&mut config.a2a.tokens).for_each(|value| MASK.clone_into(value));
    let mut shown = json!(config);
    shown["sandbox"] = json!(!leeway.no_sandbox);
    match provider {
        Ok(provider) => {
            describe(provider).as_object().into_iter().flatten().for_each(|(key, value)| shown[key] = value.clone());
            shown["fallback_provider"] = json!(provider.fallback.as_ref().map(|fallback| fallback.name));
            shown["fallback_model"] = json!(provider.fallback.as_ref().map(|fallback| &fallback.model));
        }
        Err(error) => shown["provider_error"] = error.with_hint().into(),
    }
    secrets.scrub(&mut shown);
    context.out.take_protocol();
    context.out.result(&shown, |shown| format!("{shown:#}"))
}
