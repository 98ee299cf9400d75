use std::path::PathBuf;

use super::{Tx, Value};
use crate::error::Result;
use crate::protocol::{Repo, Slug};

impl Tx<'_> {
    pub fn save_repo(&self, repo: &Repo) -> Result<()> {
        self.sql.execute(
            "INSERT INTO repos (slug, owner, git_dir, path, settings, created_at, upstream, roles, transit, revision)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT (slug) DO UPDATE
             SET git_dir = ?3, path = ?4, settings = ?5, roles = ?8, transit = ?9, revision = ?10",
            &[
                (*repo.slug).into(),
                (*repo.owner).into(),
                repo.git_dir.strip_prefix(self.repos).unwrap_or(&repo.git_dir).to_str().into(),
                repo.path.as_ref().and_then(|path| path.to_str()).into(),
                Value::json(&repo.settings),
                repo.created_at.into(),
                Value::json(&repo.upstream),
                Value::json(&repo.roles),
                Value::name(repo.transit),
                self.stamp()?.into(),
            ],
        )
    }

    fn repos_where(&self, condition: &str, params: &[Value]) -> Result<Vec<Repo>> {
        let sql = format!(
            "SELECT slug, owner, git_dir, path, settings, created_at, upstream, roles, transit FROM repos WHERE {condition}"
        );
        self.rows(&sql, params, |row| {
            Ok(Repo {
                slug: row.text()?,
                owner: row.text()?,
                git_dir: self.repos.join(row.text::<PathBuf>()?),
                hub: None,
                path: row.optional_text()?,
                settings: row.json()?,
                created_at: row.time()?,
                upstream: row.json()?,
                roles: row.json()?,
                transit: row.optional_name()?,
            })
        })
    }

    pub fn repo(&self, slug: &str) -> Result<Option<Repo>> {
        Ok(self.repos_where("slug = ?1", &[slug.into()])?.pop())
    }

    /// Newest first.
    pub fn repos(&self) -> Result<Vec<Repo>> {
        self.repos_where("1 = 1 ORDER BY created_at DESC, slug", &[])
    }

    /// Those whose settings, Lanes or Asks have changed.
    pub fn repos_changed_since(&self, revision: u64) -> Result<Vec<Repo>> {
        self.repos_where(
            "revision > ?1 OR slug IN (SELECT repo FROM asks WHERE revision > ?1 UNION SELECT repo FROM lanes WHERE revision > ?1)",
            &[revision.into()],
        )
    }

    /// With all that is stored about it.
    pub fn delete_repo(&self, repo: &Slug) -> Result<()> {
        let places = [
            ("repos", "slug"),
            ("lanes", "repo"),
            ("asks", "repo"),
            ("history", "repo"),
            ("transcripts", "repo"),
            ("spending", "repo"),
        ];
        places.iter().try_for_each(|(table, column)| {
            self.sql.execute(&format!("DELETE FROM {table} WHERE {column} = ?1"), &[(**repo).into()])
        })
    }
}
