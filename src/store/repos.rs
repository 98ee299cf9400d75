use super::{Tx, Value};
use crate::error::Result;
use crate::protocol::Repo;

impl Tx<'_> {
    pub fn save_repo(&self, repo: &Repo) -> Result<()> {
        self.stamp()?;
        self.sql.execute(
            "INSERT INTO repos (slug, owner, git_dir, path, settings, created_at, upstream)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
             ON CONFLICT (slug) DO UPDATE SET git_dir = ?3, path = ?4, settings = ?5",
            &[
                (*repo.slug).into(),
                (*repo.owner).into(),
                repo.git_dir.to_str().into(),
                repo.path.as_ref().and_then(|path| path.to_str()).into(),
                Value::json(&repo.settings),
                repo.created_at.into(),
                Value::json(&repo.upstream),
            ],
        )
    }

    /// Newest first.
    pub fn repos(&self) -> Result<Vec<Repo>> {
        let sql = "SELECT slug, owner, git_dir, path, settings, created_at, upstream FROM repos ORDER BY created_at DESC, slug";
        self.rows(sql, &[], |row| {
            Ok(Repo {
                slug: row.text()?,
                owner: row.text()?,
                git_dir: row.text()?,
                path: row.optional_text()?,
                settings: row.json()?,
                created_at: row.time()?,
                upstream: row.json()?,
            })
        })
    }
}
