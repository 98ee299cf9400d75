//! The Ladder's rungs: what is known about a repo, as a tree.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::{CommitId, Lane, Slug, Timestamp};

/// The repo's own rung. Rungs that describe no file have paths below it.
pub const ROOT_RUNG: &str = "_repo";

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
    Display,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum RungKind {
    Repo,
    Directory,
    File,
    /// A type too.
    Function,
    /// A Markdown section, or any range that someone has described.
    Lines,
    Package,
    Dependencies,
    Release,
    Contributor,
    /// An issue or a pull request.
    Ask,
    Answer,
    Changeset,
    FileChange,
    LineChange,
}

impl RungKind {
    /// The kinds that are children of the repo's rung without being in its files, and the folder of each.
    pub const GROUPS: [(Self, &str); 4] = [
        (Self::Release, "_repo/releases"),
        (Self::Contributor, "_repo/contributors"),
        (Self::Ask, "_repo/threads"),
        (Self::Changeset, "_repo/changes"),
    ];

    pub fn group(self) -> Option<&'static str> {
        Self::GROUPS.iter().find(|(kind, _)| *kind == self).map(|(_, folder)| *folder)
    }

    /// The path of the rung of this kind that is called `name`.
    pub fn path_of(self, name: &str) -> String {
        format!("{}/{name}", self.group().unwrap_or(ROOT_RUNG))
    }
}

/// Who wrote a summary. Each outranks those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Writer {
    Parser,
    Model,
    Person,
}

/// Why a file was not parsed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mark {
    Secret,
    Vendored,
    Generated,
    Binary,
    Huge,
    Symlink,
    Submodule,
    /// A partial clone lacks it.
    Unfetched,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SourceKind {
    Blob,
    Tree,
    Commit,
    Tag,
    Lane,
    Ask,
    Issue,
    Pull,
    Comment,
    Release,
    Profile,
    Insight,
    /// Who wrote the summary, and for which object.
    Summary,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub kind: SourceKind,
    #[serde(rename = "ref")]
    pub reference: String,
    pub title: String,
    pub author: Option<String>,
    #[schemars(with = "Option<super::Time>")]
    pub at: Option<Timestamp>,
}

impl Source {
    pub fn new(kind: SourceKind, reference: impl ToString, title: impl Into<String>) -> Self {
        Self { kind, reference: reference.to_string(), title: title.into(), author: None, at: None }
    }

    pub fn of_lane(lane: &Lane) -> Self {
        let author = lane.agent.as_ref().map(ToString::to_string);
        Self { author, at: Some(lane.created_at), ..Self::new(SourceKind::Lane, &lane.id, &lane.name) }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rung {
    pub path: String,
    pub kind: RungKind,
    /// Tells the parts of one path apart: `<path>#<name>` is a part's address.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub summary: String,
    pub by: Writer,
    /// The summary was written for an earlier version.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outdated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// The first and the last, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lines: Option<[usize; 2]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mark: Option<Mark>,
    pub sources: Vec<Source>,
    pub children: Vec<Rung>,
}

impl Rung {
    pub fn new(path: impl Into<String>, kind: RungKind, summary: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            kind,
            name: None,
            summary: summary.into(),
            by: Writer::Parser,
            outdated: false,
            signature: None,
            lines: None,
            mark: None,
            sources: Vec::new(),
            children: Vec::new(),
        }
    }

    pub fn part(path: &str, name: impl Into<String>, kind: RungKind, summary: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::new(path, kind, summary) }
    }

    pub fn address(&self) -> String {
        self.name.as_ref().map_or_else(|| self.path.clone(), |name| format!("{}#{name}", self.path))
    }

    /// A part's name without those of what it is in: `add`, for `Cart.add` and its overload `Cart.add~2`.
    pub fn own_name(&self) -> &str {
        self.shared_name().rsplit('.').next().unwrap_or_default()
    }

    /// The name that a part has in common with its overloads.
    pub fn shared_name(&self) -> &str {
        let name = self.name.as_deref().unwrap_or_default();
        name.rsplit_once('~').filter(|(_, number)| number.parse::<usize>().is_ok()).map_or(name, |(name, _)| name)
    }

    pub fn source(&self, kind: SourceKind) -> Option<&Source> {
        self.sources.iter().find(|source| source.kind == kind)
    }

    /// Replaces the summary with one that `by` wrote, as `credit` tells.
    pub fn set_summary(&mut self, summary: String, by: Writer, credit: Source) {
        (self.summary, self.by, self.outdated) = (summary, by, false);
        self.sources.retain(|source| source.kind != SourceKind::Summary);
        self.sources.push(credit);
    }
}

/// A summary to put on the rung at `path`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Writing {
    pub path: String,
    pub kind: RungKind,
    pub summary: String,
    /// Picks the version of the path. Without it, that is the branch's.
    #[serde(default)]
    pub commit: Option<CommitId>,
    /// The model that wrote it, if one did.
    #[serde(default)]
    pub model: Option<String>,
    /// Replace what another person wrote.
    #[serde(default)]
    pub force: bool,
}

/// A search result. Its children are the parts that match best.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hit {
    #[serde(flatten)]
    pub rung: Rung,
    pub repo: Slug,
    pub score: f64,
}
