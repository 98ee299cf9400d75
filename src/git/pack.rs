//! Writing many objects as one pack, which costs one sync where loose objects cost one each.

use std::io::Write;

use gix::objs::Kind;
use gix::odb::pack::data::{Version, entry::Header, header};
use gix::zlib::{Compression, stream::deflate};

use super::{Git, GitCommand};
use crate::error::{Context, Result};

impl Git {
    /// What is written from now on is only in memory, where no other process sees it, until `write_pack`.
    #[must_use]
    pub fn holding_objects(self) -> Self {
        Self { repo: self.repo.with_object_memory() }
    }

    pub fn write_pack(&self) -> Result<()> {
        let Some(objects) = self.repo.objects.reset_object_memory().filter(|objects| !objects.is_empty()) else {
            return Ok(());
        };
        let (doing, mut pack) = ("pack the commits", header::encode(Version::V2, objects.len() as u32).to_vec());
        for (kind, content) in objects.values() {
            let header = match kind {
                Kind::Blob => Header::Blob,
                Kind::Tree => Header::Tree,
                Kind::Commit => Header::Commit,
                Kind::Tag => Header::Tag,
            };
            header.write_to(content.len() as u64, &mut pack).context(doing)?;
            let mut deflating = deflate::Write::new(&mut pack, Compression::BEST_SPEED);
            deflating.write_all(content).and_then(|()| deflating.flush()).context(doing)?;
        }
        let mut hasher = gix::hash::hasher(self.repo.object_hash());
        hasher.update(&pack);
        pack.extend(hasher.try_finalize().context(doing)?.as_bytes());
        let index = GitCommand::new(
            self.repo.git_dir(),
            ["--git-dir=.", "-c", "core.fsync=pack,pack-metadata", "index-pack", "--stdin"],
        );
        index.input(pack).run().map(drop)
    }
}
