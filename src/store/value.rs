//! Between Rust's values and the four kinds that zz stores.

use std::str::FromStr;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Context, Error, Result};
use crate::protocol::Timestamp;

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn json(value: &impl Serialize) -> Self {
        match serde_json::to_string(value) {
            Ok(text) if text != "null" => Self::Text(text),
            _ => Self::Null,
        }
    }

    /// The name of an enum's variant.
    pub fn name(variant: Option<impl Into<&'static str>>) -> Self {
        variant.map(Into::<&str>::into).into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Int(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Int(time.as_millisecond())
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A row's values, taken from left to right.
pub struct Row(std::vec::IntoIter<Value>);

impl From<Vec<Value>> for Row {
    fn from(values: Vec<Value>) -> Self {
        Self(values.into_iter())
    }
}

impl From<Row> for Vec<Value> {
    fn from(row: Row) -> Self {
        row.0.collect()
    }
}

fn damaged() -> Error {
    Error::failed("A row in zz's queue holds a value of the wrong type.")
        .hint("Restore `state/` in zz's home from a backup.")
}

impl Row {
    pub fn take<T: TryFrom<i64>>(&mut self) -> Result<T> {
        match self.0.next() {
            Some(Value::Int(number)) => number.try_into().map_err(|_| damaged()),
            _ => Err(damaged()),
        }
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>> {
        match self.0.next() {
            Some(Value::Bytes(bytes)) => Ok(bytes),
            _ => Err(damaged()),
        }
    }

    pub fn optional_text<T: From<String>>(&mut self) -> Result<Option<T>> {
        match self.0.next() {
            Some(Value::Null) => Ok(None),
            Some(Value::Text(text)) => Ok(Some(text.into())),
            _ => Err(damaged()),
        }
    }

    pub fn text<T: From<String>>(&mut self) -> Result<T> {
        self.optional_text()?.ok_or_else(damaged)
    }

    pub fn optional_name<T: FromStr>(&mut self) -> Result<Option<T>> {
        self.optional_text::<String>()?.map(|name| name.parse().map_err(|_| damaged())).transpose()
    }

    pub fn name<T: FromStr>(&mut self) -> Result<T> {
        self.optional_name()?.ok_or_else(damaged)
    }

    pub fn optional_time(&mut self) -> Result<Option<Timestamp>> {
        match self.0.next() {
            Some(Value::Null) => Ok(None),
            Some(Value::Int(millis)) => Timestamp::from_millisecond(millis).map(Some).map_err(|_| damaged()),
            _ => Err(damaged()),
        }
    }

    pub fn time(&mut self) -> Result<Timestamp> {
        self.optional_time()?.ok_or_else(damaged)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.json_unless(false)
    }

    /// If it `is_skipped`, as if it were null.
    pub fn json_unless<T: DeserializeOwned>(&mut self, is_skipped: bool) -> Result<T> {
        let text = self.optional_text::<String>()?.filter(|_| !is_skipped);
        serde_json::from_str(text.as_deref().unwrap_or("null")).context("read a row of zz's queue")
    }
}
