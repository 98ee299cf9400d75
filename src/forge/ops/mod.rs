//! The requests, and what each one returns.

mod accounts;
mod ladder;
mod queue;
mod repos;
mod steering;
mod watching;

use schemars::{Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use accounts::*;
pub use ladder::*;
pub use queue::*;
pub use repos::*;
pub use steering::*;
pub use watching::*;

use crate::error::{Error, Result};
use crate::ladder::{Census, Pending};
use crate::protocol::{Ask, Claim, Entry, FileDiff, Hit, Identity, Insight, Lane, Recorded, Repo, Rung, Slug, Tally};
pub use crate::store::AskFilter as AskList;

pub trait Operation: Into<Request> {
    type Output;
    fn output(response: Response) -> Result<Self::Output>;
}

fn another_answer() -> Error {
    Error::failed("The forge answered a different request.").hint("Check that the hub runs the same zz as you.")
}

/// Whom a tool serves. What each may then do in a repo is up to their Role.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Audience {
    /// It only reads, so in a public repo it needs no token.
    Anyone,
    Members,
    /// Members, and only on a hub.
    Hub,
    /// It deals in the machine's own files, so no hub serves it.
    Local,
}

/// Makes `Tool`, `Request` and `Response` from one table, so that they cannot disagree.
macro_rules! operations {
    ($($audience:ident: $name:ident -> $output:ty,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
        #[strum(serialize_all = "snake_case")]
        pub enum Tool {
            $($name,)*
        }

        /// As JSON, it is its arguments.
        #[derive(Debug, Clone, Serialize)]
        #[serde(untagged)]
        pub enum Request {
            $($name($name),)*
        }

        #[derive(Debug, Clone, Serialize)]
        #[serde(untagged)]
        pub enum Response {
            $($name(Box<$output>),)*
        }

        $(
            impl From<$name> for Request {
                fn from(operation: $name) -> Self {
                    Self::$name(operation)
                }
            }

            impl Operation for $name {
                type Output = $output;
                fn output(response: Response) -> Result<$output> {
                    let Response::$name(output) = response else { return Err(another_answer()) };
                    Ok(*output)
                }
            }
        )*

        impl Tool {
            pub fn audience(self) -> Audience {
                match self {
                    $(Self::$name => Audience::$audience,)*
                }
            }

            pub fn request(self, arguments: Value) -> serde_json::Result<Request> {
                match self {
                    $(Self::$name => $name::deserialize(arguments).map(Request::$name),)*
                }
            }

            pub fn response(self, result: &str) -> serde_json::Result<Response> {
                match self {
                    $(Self::$name => serde_json::from_str(result).map(Response::$name),)*
                }
            }

            /// Those of its arguments and of its result.
            pub fn schemas(self, generator: &mut SchemaGenerator) -> [Schema; 2] {
                match self {
                    $(Self::$name => [
                        <$name as schemars::JsonSchema>::json_schema(generator),
                        generator.subschema_for::<$output>(),
                    ],)*
                }
            }
        }

        impl Request {
            pub fn tool(&self) -> Tool {
                match self {
                    $(Self::$name(_) => Tool::$name,)*
                }
            }

            pub(super) fn serve<S>(self, server: &S) -> Result<Response>
            where
                S: $(Serve<$name> +)* Sized,
            {
                match self {
                    $(Self::$name(operation) => Ok(Response::$name(Box::new(server.serve(operation)?))),)*
                }
            }
        }
    };
}

/// How the local forge carries out one operation.
pub(super) trait Serve<O: Operation> {
    fn serve(&self, operation: O) -> Result<O::Output>;
}

operations! {
    Members: RepoCreate -> Repo,
    Local: RepoAdd -> Linked,
    Local: RepoInspect -> Inspected,
    Local: RepoFetch -> Fetched,
    Members: RepoSet -> Repo,
    Members: RepoGrant -> Granted,
    Hub: RepoTrack -> (),
    Anyone: RepoGet -> Repo,
    Anyone: RepoList -> Vec<Repo>,
    Local: RepoServe -> (),
    Local: RepoServed -> Vec<Slug>,
    Local: RepoLeave -> Repo,
    Hub: RepoReceive -> Repo,
    Hub: RepoImport -> (),
    Members: AskPost -> Ask,
    Members: AskPostMany -> Vec<Ask>,
    Anyone: AskGet -> Ask,
    Anyone: AskList -> Vec<Ask>,
    Members: AskSet -> Ask,
    Members: AskRetry -> Ask,
    Members: AskQueryClaimable -> Vec<Ask>,
    Members: AskClaim -> Claim,
    Members: AskResume -> Claim,
    Members: AskClaimNext -> Next,
    Members: AskRenew -> (),
    Members: AskCheck -> Option<Bar>,
    Members: AskRelease -> Ask,
    Members: AskAnswer -> Ask,
    Members: AskSplit -> Vec<Ask>,
    Members: ShardSave -> Lane,
    Members: ChangesetSubmit -> Submitted,
    Members: LandPrepare -> Landing,
    Members: LandFinish -> Landing,
    Members: LanePropose -> Lane,
    Anyone: LaneGet -> Lane,
    Anyone: LaneList -> Vec<Lane>,
    Anyone: LaneLog -> Vec<Entry>,
    Members: LanePurge -> usize,
    Members: Steer -> Steered,
    Anyone: Stats -> Vec<Tally>,
    Members: InsightAdd -> Insight,
    Anyone: InsightList -> Vec<Insight>,
    Anyone: EntryGet -> Entry,
    Members: TranscriptAppend -> (),
    Anyone: TranscriptRead -> Vec<Recorded>,
    Anyone: ChangesSince -> Changes,
    Anyone: GitLog -> Vec<Logged>,
    Anyone: GitDiff -> Vec<FileDiff>,
    Anyone: ShardDiff -> Vec<FileDiff>,
    Anyone: GitShowFile -> Option<String>,
    Members: LadderBuild -> Census,
    Anyone: LadderRead -> Rung,
    Anyone: LadderTree -> Rung,
    Anyone: LadderSearch -> Vec<Hit>,
    Members: LadderWriteRung -> Written,
    Members: LadderImport -> (),
    Members: LadderPending -> Vec<Pending>,
    Members: LadderMaterial -> Option<String>,
    Members: LadderReplay -> (),
    Members: OnboardClaim -> Vec<Claim>,
    Hub: AgentCreate -> Identity,
    Hub: AgentToken -> Identity,
    Hub: AgentInvite -> String,
    Hub: AgentList -> Vec<Agent>,
    Hub: AgentRevoke -> usize,
    Hub: TokenDerive -> Identity,
    Hub: TokenRevoke -> (),
}

impl Response {
    /// Each repo in it. Where its files are is for one machine alone, so both ends of a connection set that.
    pub fn repos(&mut self) -> Vec<&mut Repo> {
        match self {
            Self::RepoCreate(repo) | Self::RepoSet(repo) | Self::RepoGet(repo) | Self::RepoReceive(repo) => vec![repo],
            Self::RepoGrant(granted) => vec![&mut granted.repo],
            Self::RepoList(repos) => repos.iter_mut().collect(),
            Self::ChangesSince(changes) => changes.repos.iter_mut().collect(),
            Self::AskClaim(claim) | Self::AskResume(claim) => vec![&mut claim.repo],
            Self::OnboardClaim(claims) => claims.iter_mut().map(|claim| &mut claim.repo).collect(),
            Self::AskClaimNext(next) => match &mut **next {
                Next::Claimed(claim) => vec![&mut claim.repo],
                _ => Vec::new(),
            },
            Self::LandPrepare(landing) | Self::LandFinish(landing) => match &mut **landing {
                Landing::Verify { repo, .. } => vec![repo],
                Landing::Settled(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}
