//! Front matter as plain data, each part with its line. What is not plain data is reported, and reading goes on.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use serde_json::{Number, Value};

use super::problems::Report;

const MAX_DEPTH: usize = 32;
/// Aliases can make a little text stand for a great deal.
const MAX_WEIGHT: usize = 1 << 20;
const NODE_WEIGHT: usize = 8;

#[derive(Debug, Clone)]
pub struct Node {
    pub line: usize,
    pub data: Data,
}

#[derive(Debug, Clone)]
pub enum Data {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<Entry>),
    /// It has been reported already.
    Faulty,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: String,
    pub line: usize,
    pub node: Node,
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.data {
            Data::Scalar(value) => value.clone(),
            Data::List(items) => items.iter().map(Self::to_json).collect(),
            Data::Map(entries) => entries.iter().map(|entry| (entry.key.clone(), entry.node.to_json())).collect(),
            Data::Faulty => Value::Null,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Scalar(Value::Null))
    }

    fn depth(&self) -> usize {
        match &self.data {
            Data::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Data::Map(entries) => 1 + entries.iter().map(|entry| entry.node.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// YAML 1.2's core schema. Nothing, for a number that is not finite.
fn resolve(plain: &str) -> Option<Value> {
    let unsigned = plain.strip_prefix(['-', '+']).unwrap_or(plain);
    let in_radix = |prefix, radix| i64::from_str_radix(plain.strip_prefix(prefix)?, radix).ok();
    let is_numeric = unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    Some(match plain {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ if [".inf", ".Inf", ".INF", ".nan", ".NaN", ".NAN"].contains(&unsigned) => return None,
        _ if let Some(whole) = plain.parse().ok().or(in_radix("0x", 16)).or(in_radix("0o", 8)) => whole.into(),
        _ if let (true, Ok(number)) = (is_numeric, plain.parse()) => Number::from_f64(number)?.into(),
        _ => plain.into(),
    })
}

struct Reader<'a, 'b, 'c> {
    parser: Parser<'a, StrInput<'a>>,
    report: &'b mut Report<'c>,
    /// The lines of the file before the first of the text.
    offset: usize,
    anchors: HashMap<usize, (Node, usize)>,
    weight: usize,
}

/// Nothing, if it cannot be read to its end.
pub fn parse(text: &str, offset: usize, report: &mut Report<'_>) -> Option<Node> {
    let mut reader = Reader { parser: Parser::new_from_str(text), report, offset, anchors: HashMap::new(), weight: 0 };
    let mut root = Node { line: offset + 1, data: Data::Map(Vec::new()) };
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => return Some(root),
            (event, line) if event.is_node() => root = reader.node(event, line, 0)?,
            _ => {}
        }
    }
}

impl<'a> Reader<'a, '_, '_> {
    fn next(&mut self) -> Option<(Event<'a>, usize)> {
        match self.parser.next_event()? {
            Ok((event, span)) => Some((event, span.start.line() + self.offset)),
            Err(cause) => self.report.error(
                cause.marker().line() + self.offset,
                format!("This is not valid YAML: {}.", cause.info()),
                "Indent with spaces, and put quotes around a text that has `: ` or starts with `*`, `{` or `@`.",
            ),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Option<Node> {
        let (anchor, weight_before) = (event.anchor_id(), self.weight);
        let tag = event.tag().map(|tag| tag.original());
        self.weight += NODE_WEIGHT + event.scalar().map_or(0, |(text, _)| text.len());
        let aliased = event.alias_id().and_then(|id| self.anchors.get(&id));
        self.weight += aliased.map_or(0, |(_, weight)| *weight);
        if depth + aliased.map_or(0, |(node, _)| node.depth()) > MAX_DEPTH || self.weight > MAX_WEIGHT {
            let message = format!("The front matter is over the limit of {MAX_DEPTH} levels or {MAX_WEIGHT} bytes.");
            return self.report.error(line, message, "Flatten it, and use fewer aliases.");
        }
        let data = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => {
                resolve(&value).map(Data::Scalar).or_else(|| {
                    self.report.error(line, format!("`{value}` is not a finite number."), "Give a number, or quote it.")
                })
            }
            Event::Scalar { value, .. } => Some(Data::Scalar(value.into())),
            Event::SequenceStart { .. } => Some(Data::List(self.children(depth)?)),
            Event::MappingStart { .. } => Some(self.children(depth).map(|nodes| self.map_of(nodes))?),
            _ => aliased.map(|(node, _)| node.data.clone()).or_else(|| {
                self.report.error(line, "This alias is inside what it names, which is a cycle.", "Write the value out.")
            }),
        };
        let refuse = |tag| self.report.error(line, format!("The tag `{tag}` is not plain data."), "Remove the tag.");
        let node = Node { line, data: tag.map_or(data, refuse).unwrap_or(Data::Faulty) };
        self.anchors.extend(anchor.map(|id| (id, (node.clone(), self.weight - weight_before))));
        Some(node)
    }

    fn children(&mut self, depth: usize) -> Option<Vec<Node>> {
        let mut nodes = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _) => return Some(nodes),
                (event, line) => nodes.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    fn map_of(&mut self, keys_and_values: Vec<Node>) -> Data {
        let (mut nodes, mut entries, mut seen) = (keys_and_values.into_iter(), Vec::new(), HashSet::new());
        while let Some((Node { line, data }, node)) = nodes.next().zip(nodes.next()) {
            match data {
                Data::Scalar(Value::String(key)) if key == "<<" => {
                    self.report.refuse(line, "The merge key `<<` is not plain data.", "Write the keys out.")
                }
                Data::Scalar(Value::String(key)) if !seen.insert(key.clone()) => {
                    self.report.refuse(line, format!("`{key}` is a duplicate key."), "Keep one of them.")
                }
                Data::Scalar(Value::String(key)) => entries.push(Entry { key, line, node }),
                Data::Faulty => {}
                _ => {
                    self.report.refuse(line, "This key is not a string.", "Put quotes around it, or around the value.")
                }
            }
        }
        Data::Map(entries)
    }
}
