//! The rows of the Ladder's tree, of which only what is unfolded is read.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::error::{ErrorKind, Result};
use crate::forge::Client;
use crate::forge::ops::{LadderRead, LadderSearch};
use crate::protocol::{ROOT_RUNG, Rung, RungKind, Slug};
use crate::tui::messages::Node;

const HITS: usize = 30;

/// What each unfolded rung holds, with the rung itself first, for one revision of one repo.
#[derive(Default)]
pub struct Cache {
    of: Option<(Slug, u64)>,
    read: HashMap<Arc<str>, Vec<Node>>,
}

/// `rung`, then its children, each without children of its own.
fn family(mut rung: Rung, depth: usize) -> Vec<Node> {
    let (children, address) = (std::mem::take(&mut rung.children), rung.address());
    let node = |rung: Rung, depth| {
        let address =
            if rung.kind == RungKind::FileChange { format!("{address}#{}", rung.path) } else { rung.address() };
        Node { address: address.into(), rung: Arc::new(Rung { children: Vec::new(), ..rung }), depth }
    };
    [node(rung, depth)].into_iter().chain(children.into_iter().map(|child| node(child, depth + 1))).collect()
}

/// Folders first. In place of the latest releases, threads and so on, a folder of each.
fn arrange(rung: &mut Rung) {
    rung.children.sort_by_key(|child| child.kind != RungKind::Directory);
    if rung.path == ROOT_RUNG {
        let has = |(kind, _): &(RungKind, &str)| rung.children.iter().any(|child| child.kind == *kind);
        let folder = |(_, path)| Rung::new(path, RungKind::Directory, "From the repo's history.");
        let groups: Vec<_> = RungKind::GROUPS.into_iter().filter(has).map(folder).collect();
        rung.children.retain(|child| child.kind.group().is_none());
        rung.children.extend(groups);
    }
}

impl Cache {
    pub async fn nodes(
        &mut self,
        client: &Client,
        (repo, revision): (&Slug, u64),
        query: &str,
        unfolded: &BTreeSet<String>,
    ) -> Result<Vec<Node>> {
        if !query.is_empty() {
            let search =
                LadderSearch { repos: vec![repo.clone()], query: query.to_owned(), kinds: Vec::new(), limit: HITS };
            return Ok(client.call(search).await?.into_iter().flat_map(|hit| family(hit.rung, 0)).collect());
        }
        if self.of.replace((repo.clone(), revision)) != self.of {
            self.read.clear();
        }
        let (mut nodes, mut to_show) = (Vec::new(), self.family(client, repo, ROOT_RUNG.into()).await?.to_vec());
        to_show.reverse();
        while let Some(node) = to_show.pop() {
            if node.depth > 0 && unfolded.contains(&*node.address) {
                let children = match self.family(client, repo, node.address.clone()).await {
                    // It has gone since its folder was read.
                    Err(error) if error.kind == ErrorKind::NotFound => &[],
                    family => family?,
                };
                to_show
                    .extend(children.iter().skip(1).rev().map(|child| Node { depth: node.depth + 1, ..child.clone() }));
            }
            nodes.push(node);
        }
        Ok(nodes)
    }

    async fn family(&mut self, client: &Client, repo: &Slug, address: Arc<str>) -> Result<&[Node]> {
        if !self.read.contains_key(&address) {
            let mut rung =
                client.call(LadderRead { repo: repo.clone(), path: address.to_string(), commit: None }).await?;
            arrange(&mut rung);
            self.read.insert(address.clone(), family(rung, 0));
        }
        Ok(self.read.get(&address).map_or(&[], Vec::as_slice))
    }
}
