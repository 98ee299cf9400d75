//! zz as an MCP server on stdio: the queue and the Ladder, for any agent.

mod catalogue;
mod claims;
mod screen;

use std::path::PathBuf;

use futures_util::future::OptionFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ErrorData, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, RoleServer};
use rmcp::{ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connector::{lines, mcp_transport};
use crate::error::{Error, Result};
use crate::forge::ops::{AskAnswer, AskClaim, AskClaimNext, AskGet, Next, RepoGet, Tool};
use crate::protocol::{AskId, AskKind, Class, Slug, Ticket, Verdict, limits};
use crate::work::{self, Options, Surroundings, Update};
use claims::{Claims, Step};
use screen::Screen;

/// More would fill a model's context.
const RESULT_BYTES: usize = 200_000;

struct Server {
    at: Surroundings,
    /// Its clone's repo is the one that is meant where none is named.
    folder: PathBuf,
    here: OnceCell<Slug>,
    claims: Claims,
    stop: CancellationToken,
    tasks: TaskTracker,
}

#[derive(Deserialize)]
struct OnClaim {
    repo: String,
    id: Option<AskId>,
    #[serde(default)]
    summary: String,
    verdict: Option<Verdict>,
    #[serde(default)]
    reason: String,
}

/// Serves until stdin ends or `stop`. Work is saved and claims are released before it returns.
pub async fn serve(at: Surroundings, folder: PathBuf, stop: CancellationToken) {
    let (at, tasks) = (Surroundings { client: at.client.autonomous(), ..at }, TaskTracker::new());
    let claims = Claims::new(at.clone(), stop.clone(), tasks.clone());
    let server = Server { at, folder, here: OnceCell::new(), claims, stop: stop.clone(), tasks: tasks.clone() };
    let (incoming, outgoing, written) = lines::stdio();
    let serving = async {
        let service = server.serve(mcp_transport::<RoleServer>(incoming, outgoing)).await.ok();
        OptionFuture::from(service.map(|service| service.waiting())).await
    };
    if stop.run_until_cancelled(serving).await.is_some() {
        let _ = tokio::time::timeout(std::time::Duration::from_secs(1), written).await;
    }
    stop.cancel();
    tasks.close();
    tasks.wait().await;
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("zz", env!("CARGO_PKG_VERSION")))
            .with_instructions(catalogue::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalogue::all()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let result = match request.name.parse() {
            Ok(tool) if catalogue::PLAIN.contains(&tool) => self.pass_on(tool, arguments).await,
            Ok(tool @ (Tool::AskClaim | Tool::ChangesetSubmit | Tool::AskAnswer | Tool::AskRelease)) => {
                self.on_claim(tool, arguments).await.map(|result| result.to_string())
            }
            _ => {
                return Err(ErrorData::invalid_params(
                    format!("There is no tool `{}`.", crate::text::headline(&request.name, 80)),
                    None,
                ));
            }
        };
        let too_long = || {
            Error::invalid(format!("The result is over the limit of {RESULT_BYTES} bytes."))
                .hint("Ask for less, by a `limit` or a path.")
        };
        Ok(match result.and_then(|text| if text.len() > RESULT_BYTES { Err(too_long()) } else { Ok(text) }) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.with_hint())]),
        }
        .into())
    }
}

fn wrong(cause: serde_json::Error) -> Error {
    Error::invalid(format!("The arguments are wrong: {cause}."))
}

impl Server {
    async fn here(&self) -> Result<&Slug> {
        let missing = || {
            Error::invalid("No `repo` was given, and this server is not in a linked clone.").hint("See `repo_list`.")
        };
        self.here
            .get_or_try_init(async || Ok(self.at.client.repo_at(&self.folder).await?.ok_or_else(missing)?.slug))
            .await
    }

    async fn slug(&self, name: &str) -> Result<Slug> {
        Ok(self.at.client.call(RepoGet { name: name.to_owned() }).await?.slug)
    }

    /// Fills in what an agent may leave out.
    async fn complete(&self, tool: Tool, mut arguments: Map<String, Value>) -> Result<Value> {
        arguments.retain(|_, value| !value.is_null());
        let takes_several = matches!(tool, Tool::LadderSearch | Tool::AskQueryClaimable);
        let may_be_of_all = matches!(tool, Tool::AskList | Tool::LaneList);
        if tool != Tool::RepoList && !arguments.contains_key("repo") && !arguments.contains_key("repos") {
            let here =
                self.here().await.map(Some).or_else(|error| if may_be_of_all { Ok(None) } else { Err(error) })?;
            arguments.extend(here.map(|here| ("repo".to_owned(), json!(here))));
        }
        if takes_several {
            let names = arguments.remove("repos").unwrap_or_else(|| json!([arguments.get("repo")]));
            let mut slugs = Vec::new();
            for name in Vec::<String>::deserialize(names).map_err(wrong)? {
                slugs.push(if name.contains('/') { name.into() } else { self.slug(&name).await? });
            }
            arguments.insert("repos".to_owned(), json!(slugs));
        }
        if tool == Tool::AskPost {
            let task = json!({ "description": arguments.get("description") });
            arguments.entry("kind").or_insert("work".into());
            arguments.entry("payload").or_insert(task);
        }
        (tool == Tool::AskList).then(|| arguments.entry("limit").or_insert(limits::PAGE.into()));
        Ok(arguments.into())
    }

    async fn pass_on(&self, tool: Tool, arguments: Map<String, Value>) -> Result<String> {
        let arguments = self.complete(tool, arguments).await?;
        let request = tool.request(arguments.clone()).map_err(wrong)?;
        if !screen::shows_files(tool) {
            return serde_json::to_string(&self.at.client.route(request).await?).map_err(wrong);
        }
        let (mut repos, several) = (Vec::new(), arguments["repos"].as_array().into_iter().flatten());
        for name in several.chain([&arguments["repo"]]).filter_map(Value::as_str) {
            let repo = self.at.client.call(RepoGet { name: name.to_owned() }).await?;
            self.at.client.fetch(&repo, &[]).await?;
            repos.push(repo);
        }
        let found = self.at.client.route(request).await;
        let screen = Screen(repos.iter().map(|repo| self.at.settings_of(repo)).collect::<Result<_>>()?);
        screen.check(&arguments)?;
        let mut result = json!(found?);
        screen.sift(&mut result);
        Ok(result.to_string())
    }

    async fn on_claim(&self, tool: Tool, arguments: Map<String, Value>) -> Result<Value> {
        let OnClaim { repo, id, summary, verdict, reason } =
            serde_json::from_value(self.complete(tool, arguments).await?).map_err(wrong)?;
        let (client, repo) = (&self.at.client, self.slug(&repo).await?);
        if tool == Tool::AskClaim {
            return self.claim(repo, id).await;
        }
        let needed = |name: &str| Error::invalid(format!("`{name}` is missing."));
        let ask = client.call(AskGet { repo: repo.clone(), id: id.ok_or_else(|| needed("id"))? }).await?;
        let step = match tool {
            Tool::ChangesetSubmit => Step::Submit { summary },
            Tool::AskAnswer => {
                Step::Answer { verdict: verdict.ok_or_else(|| needed("verdict"))?, reason: reason.clone() }
            }
            _ => Step::Release,
        };
        let mut result = match (
            self.claims.order(repo.clone(), ask.id.clone(), step).await,
            verdict.filter(|_| tool == Tool::AskAnswer),
        ) {
            (Some(result), _) => result?,
            (None, Some(verdict)) if ask.holder.is_none() => {
                json!(
                    client
                        .call(AskAnswer {
                            ticket: Ticket::by_hand(repo.clone(), ask.id),
                            verdict,
                            reason,
                            follow_up: true
                        })
                        .await?
                )
            }
            _ => {
                return Err(Error::conflict(format!("You do not hold Ask {}: it is {}.", ask.id, ask.status))
                    .hint("Use `ask_claim` first."));
            }
        };
        if ask.kind == AskKind::ChangesetReview && result["status"] == "granted" {
            result["landing"] = self.land(repo).await.unwrap_or_else(|error| error.with_hint()).into();
        }
        Ok(result)
    }

    async fn claim(&self, repo: Slug, id: Option<AskId>) -> Result<Value> {
        let (client, lease_ms) = (&self.at.client, self.at.lease.as_millis() as u64);
        self.claims.check_has_room()?;
        let claim = match id {
            Some(id) => client.call(AskClaim { repo, id, lane: None, lease_ms: Some(lease_ms) }).await?,
            None => {
                let classes = vec![Class::Resolve, Class::Work];
                let Next::Claimed(claim) =
                    client.call(AskClaimNext { repos: vec![repo], classes, lease_ms, program: None }).await?
                else {
                    return Err(Error::not_found("No task is free.").hint("`ask_query_claimable` also lists reviews."));
                };
                *claim
            }
        };
        self.claims.take(claim).await
    }

    /// Runs the merge queue, which goes on if the client stops waiting. Returns what it said.
    async fn land(&self, repo: Slug) -> Result<String> {
        let (repo, (updates, mut heard)) =
            (self.at.client.call(RepoGet { name: repo.to_string() }).await?, mpsc::unbounded_channel());
        let landing =
            self.tasks.spawn(work::run(self.at.clone(), Options::new(vec![repo], true), updates, self.stop.clone()));
        let mut said = Vec::new();
        while let Some(update) = heard.recv().await {
            said.extend(if let Update::Event { event, .. } = update {
                event.log_line().map(|(_, line)| line)
            } else {
                None
            });
        }
        crate::error::Context::context(landing.await, "run the merge queue")?.map(|()| said.join("\n"))
    }
}
