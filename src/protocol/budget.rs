//! What models may spend in a repo, and what they have.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AgentId;
use crate::error::{Error, Result};
use crate::text;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Per {
    /// A task, with its reviews and its retries.
    Ask,
    /// One identity, in a day.
    Worker,
    /// The whole repo, in a day. Days are those of UTC.
    Day,
}

/// An amount, or a limit on one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Amount {
    pub tokens: Option<u64>,
    pub usd: Option<f64>,
}

impl Amount {
    pub fn reaches(self, limit: Self) -> bool {
        self.tokens.zip(limit.tokens).is_some_and(|(spent, limit)| spent >= limit)
            || self.usd.zip(limit.usd).is_some_and(|(spent, limit)| spent >= limit)
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| (0.0..1e15).contains(number))
}

impl FromStr for Amount {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let (mut amount, written) = (Self::default(), written.trim().to_lowercase());
        for part in written.split('+').map(str::trim).filter(|_| written != "none") {
            let scaled = |(unit, factor)| Some((number(part.strip_suffix(unit)?)? * factor) as u64);
            match part.strip_suffix("usd").or(part.strip_prefix('$')).and_then(number) {
                Some(usd) => amount.usd = Some(usd),
                None => {
                    let tokens = [("k", 1e3), ("m", 1e6), ("", 1.0)].into_iter().find_map(scaled);
                    // A small number was meant as money.
                    let tokens = tokens.filter(|tokens| *tokens >= 100);
                    amount.tokens = Some(tokens.ok_or("use tokens or money, such as 500k, 5usd, 2m+5usd or none")?)
                }
            }
        }
        Ok(amount)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.tokens.map(|it| format!("{} tokens", text::brief_number(it))), self.usd.map(dollars)];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        f.write_str(&if parts.is_empty() { "none".to_owned() } else { parts.join(", ") })
    }
}

fn dollars(usd: f64) -> String {
    format!("${usd:.*}", if usd > 0.0 && usd < 0.1 { 4 } else { 2 })
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cached: f64,
}

impl FromStr for Price {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        match written.split('/').map(number).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[input, output]) => Ok(Self { input, output, cached: input }),
            Some(&[input, output, cached]) => Ok(Self { input, output, cached }),
            _ => {
                Err("use dollars for a million tokens of input/output or input/output/cached, such as 3/15/0.3".into())
            }
        }
    }
}

/// The tokens that one agent has used of one model. `input` includes `cached`.
pub struct Usage {
    pub agent: AgentId,
    pub model: String,
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Budgets {
    pub limits: BTreeMap<Per, Amount>,
    /// By a model's name, with or without its provider.
    pub prices: BTreeMap<String, Price>,
}

impl Budgets {
    pub fn check(&self) -> Result<()> {
        let prices = self.prices.values().flat_map(|price| [price.input, price.output, price.cached]);
        if prices.chain(self.limits.values().filter_map(|limit| limit.usd)).any(|usd| !(0.0..1e15).contains(&usd)) {
            return Err(Error::invalid("An amount of money is out of range.").hint("Give one from 0 up."));
        }
        if self.prices.is_empty() && self.limits.values().any(|limit| limit.usd.is_some()) {
            return Err(Error::invalid("A budget in money needs the prices of your models.")
                .hint("Give them first: `zz repo budget --price MODEL=3/15`."));
        }
        Ok(())
    }

    pub fn price_of(&self, model: &str) -> Option<&Price> {
        self.prices.get(model).or_else(|| self.prices.get(model.split_once('/')?.1))
    }

    /// Its money is that of the models which have a price.
    pub fn total<'a>(&self, usages: impl IntoIterator<Item = &'a Usage>) -> Amount {
        let (mut tokens, mut usd) = (0_u64, None);
        for Usage { model, input, output, cached, .. } in usages {
            tokens = tokens.saturating_add(*input).saturating_add(*output);
            if let Some(price) = self.price_of(model) {
                let parts =
                    [(input.saturating_sub(*cached), price.input), (*cached, price.cached), (*output, price.output)];
                *usd.get_or_insert(0.0) +=
                    parts.iter().map(|(tokens, price)| *tokens as f64 * price / 1e6).sum::<f64>();
            }
        }
        Amount { tokens: Some(tokens), usd }
    }

    pub fn table(&self) -> String {
        let limit = |per: Per| [format!("per {per}"), self.limits.get(&per).copied().unwrap_or_default().to_string()];
        let price = |(model, it): (&String, &Price)| {
            [model.clone(), format!("${}/{}/{} for a million of input/output/cached", it.input, it.output, it.cached)]
        };
        let rows = [Per::Ask, Per::Worker, Per::Day].map(limit).into_iter().chain(self.prices.iter().map(price));
        text::table(["BUDGET", "AMOUNT"], &Vec::from_iter(rows))
    }
}

/// The record of one agent with one model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub agent: String,
    /// Or the program that wrote its changes. Empty for work by hand.
    pub model: String,
    pub landed: u64,
    /// Its changes that have had a verdict, and those of them whose first was an approval.
    pub reviewed: u64,
    pub approved_first_time: u64,
    pub reverted: u64,
    /// From each claim to its submit.
    pub millis: u64,
    #[serde(flatten)]
    pub spent: Amount,
}

pub fn without_domain(agent: &str) -> String {
    let (name, rest) = agent.split_once('@').unwrap_or((agent, ""));
    format!("{name}{}", rest.find('[').map_or("", |at| &rest[at..]))
}

impl Tally {
    pub fn table(tallies: &[Self]) -> String {
        let row = |it: &Self| {
            let share = (100 * it.approved_first_time).checked_div(it.reviewed).map(|share| format!("{share}%"));
            [
                text::headline(&without_domain(&it.agent), 40),
                text::headline(&it.model, 40),
                it.landed.to_string(),
                share.unwrap_or_default(),
                it.reverted.to_string(),
                text::brief_duration(std::time::Duration::from_millis(it.millis)),
                it.spent.tokens.filter(|tokens| *tokens > 0).map(text::brief_number).unwrap_or_default(),
                it.spent.usd.map(dollars).unwrap_or_default(),
            ]
        };
        let header = ["AGENT", "MODEL", "LANDED", "1ST TIME", "REVERTS", "TIME", "TOKENS", "COST"];
        if tallies.is_empty() {
            "No work has been done yet.".into()
        } else {
            text::table(header, &Vec::from_iter(tallies.iter().map(row)))
        }
    }
}
