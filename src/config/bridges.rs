//! The settings of MCP servers, and of zz as an A2A server.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Env;
use crate::error::{Error, Result};
use crate::secrets::{is_secret_name, looks_random};

/// In the shape that other agents' settings have: a program, or an address.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct McpServer {
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub disabled: bool,
}

impl McpServer {
    /// With the value of each `${NAME}`, so that a shared file needs to hold no secret.
    pub fn expanded(&self, env: &Env) -> Result<Self> {
        let mut all = self.clone();
        let texts = all.command.iter_mut().chain(&mut all.args).chain(&mut all.url);
        for text in texts.chain(all.env.values_mut()).chain(all.headers.values_mut()) {
            let (mut whole, mut rest) = (String::new(), text.as_str());
            while let Some((before, (name, after))) =
                rest.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
            {
                let (name, default) =
                    name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
                let value =
                    env.get(name).or(default).ok_or_else(|| Error::invalid(format!("It needs {name} to be set.")))?;
                (whole, rest) = (whole + before + value, after);
            }
            *text = whole + rest;
        }
        Ok(all)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &String> {
        let named = self.env.iter().filter(|(name, value)| is_secret_name(name) || looks_random(value));
        named.map(|(_, value)| value).chain(self.headers.values()).filter(|value| !value.contains("${"))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct A2aSettings {
    pub host: Option<String>,
    pub port: Option<u16>,
    pub tokens: Vec<String>,
}
