//! The files that are kept from the model: those that a `Read` rule denies, `.env` files and private keys.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::Toolbox;
use crate::agent::permissions::{Kind, Permissions};
use crate::config::OWN_FOLDER;
use crate::error::Result;
use crate::git::Git;
use crate::protocol::Event;
use crate::secrets::{self, Secrets, without_private_keys};
use crate::workspace::Limits;

const TEMPLATES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
const KEY_EXTENSIONS: [&str; 6] = ["pem", "key", "p8", "asc", "priv", "pk8"];
const LOGINS: [&str; 5] = [".npmrc", ".yarnrc.yml", ".pypirc", ".netrc", ".git-credentials"];
const KEY_STORES: [&str; 5] = ["p12", "pfx", "jks", "keystore", "ppk"];
/// Large, and full of other people's test keys. They are searched only if a rule names them.
const DEPENDENCIES: [&str; 6] = ["node_modules", "target", ".venv", "venv", ".tox", "site-packages"];
const MAX_MASKED_BYTES: u64 = 1 << 20;

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_env_file(path: &Path) -> bool {
    let name = name_of(path);
    secrets::is_env_name(&name) && !name.split(['.', '-', '_']).any(|part| TEMPLATES.contains(&part)) && !path.is_dir()
}

/// A key in a file of any other name is masked where it appears.
fn is_key_file(path: &Path) -> bool {
    let name = name_of(path);
    let extension = name.rsplit_once('.').unwrap_or_default().1;
    let may_hold_one = KEY_EXTENSIONS.contains(&extension)
        || (extension.is_empty() && (name.starts_with("id_") || name.ends_with("key")));
    let is_login = LOGINS.contains(&&*name)
        && small_file(path).is_some_and(|it| String::from_utf8_lossy(&it).lines().any(secrets::has_credentials));
    is_login
        || KEY_STORES.contains(&extension)
        || (may_hold_one && small_file(path).is_some_and(|it| secrets::holds_private_key(&it)))
}

fn small_file(path: &Path) -> Option<Vec<u8>> {
    // Closing a database's file would end every lock that this process has on it.
    let is_database = path.extension().is_some_and(|it| it.as_bytes().starts_with(b"db"));
    path.metadata()
        .ok()
        .filter(|found| !is_database && found.is_file() && found.len() <= MAX_MASKED_BYTES)
        .and_then(|_| fs::read(path).ok())
}

/// For a file that is not at hand, and so is known only by its `path`.
pub fn hides_by_name(permissions: &Permissions, path: &str) -> bool {
    let is_secret = is_env_file(Path::new(path)) || LOGINS.contains(&&*name_of(Path::new(path)));
    permissions.denies(Kind::Read, path) || (is_secret && !permissions.allows_by_name(path))
}

/// The files and folders of a checkout that a command may not read, or may not write.
#[derive(Default)]
pub struct Survey {
    pub hidden: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
}

impl Toolbox {
    pub(super) fn is_settings(&self, path: &str) -> bool {
        self.off_limits().any(|own| self.shell.root().join(path).starts_with(own))
            || path
                .split('/')
                .next()
                .is_some_and(|top| [OWN_FOLDER, ".salmonloop"].iter().any(|own| top.eq_ignore_ascii_case(own)))
    }

    fn off_limits(&self) -> impl Iterator<Item = &PathBuf> {
        self.charter.iter().flat_map(|charter| &charter.off_limits)
    }

    /// `path` is from the top of the repo.
    pub(super) fn is_secret(&self, path: &str) -> bool {
        let real = self.shell.root().join(path);
        (self.is_settings(path) || is_env_file(&real) || is_key_file(&real)) && !self.permissions.allows_by_name(path)
    }

    pub fn is_hidden(&self, path: &str) -> bool {
        self.permissions.denies(Kind::Read, path) || self.is_secret(path)
    }

    pub(super) fn survey(&self) -> Survey {
        let (root, mut survey) = (self.shell.root(), Survey::default());
        let patterns = [Kind::Read, Kind::Edit].map(|kind| self.permissions.denied_paths(kind)).concat().join(" ");
        let mut folders = vec![root.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
                let relative = self.relative(&path);
                if name == ".git" || relative == OWN_FOLDER || self.off_limits().any(|own| *own == path) {
                    // A standing agent's folder may have the user's clones in it.
                    let is_a_clones = name == ".git" && relative != ".git" && self.charter.is_some();
                    survey.read_only.extend(is_a_clones.then_some(path));
                    continue;
                }
                if self.is_hidden(&relative) {
                    survey.hidden.push(path);
                    continue;
                }
                let is_covered = survey.read_only.iter().any(|above| path.starts_with(above));
                survey
                    .read_only
                    .extend((!is_covered && self.permissions.denies(Kind::Edit, &relative)).then(|| path.clone()));
                let is_searched = !DEPENDENCIES.contains(&&*name) || patterns.contains(&name);
                folders.extend((is_searched && entry.file_type().is_ok_and(|kind| kind.is_dir())).then_some(path));
            }
        }
        let outside = self.permissions.denied_paths(Kind::Read).into_iter().filter_map(|pattern| {
            let place = pattern.split('*').next()?;
            let in_home = place.strip_prefix("~/").and_then(|inside| Some(self.shell.env().home()?.join(inside)));
            in_home
                .or(Some(place.into()))
                .filter(|place| place.is_absolute() && !root.starts_with(place) && place.exists())
        });
        survey.hidden.extend(outside);
        survey.read_only.extend(self.permissions.denies_all(Kind::Edit).then(|| root.to_owned()));
        survey
    }

    pub(super) fn limits(&self, survey: &Survey, may_write_git: bool) -> Result<Limits> {
        let root = self.shell.root();
        let inside: Vec<_> = survey.hidden.iter().filter(|path| path.starts_with(root)).cloned().collect();
        // Git, or a snapshot, has a copy of each of these.
        let stored = if inside.is_empty() || !root.join(".git").exists() {
            Vec::new()
        } else {
            Git::open(root)?.unignored(&inside)?
        };
        // Many repos commit a test key or an `.envrc`. Those are masked in output instead, so that git still works.
        let matters = |path: &&PathBuf| {
            (is_env_file(path) && !path.ends_with(".envrc"))
                || self.permissions.denies(Kind::Read, &self.relative(path))
        };
        let not_covered = self.journal.as_ref().map(|journal| journal.not_covered()).transpose()?.into_iter().flatten();
        let not_covered = not_covered.map(|path| root.join(std::ffi::OsStr::from_bytes(&path)));
        // Nor may it read the rest of a project that it has only a corner of.
        let project = self.charter.iter().map(|charter| &charter.project).filter(|project| !project.starts_with(root));
        Ok(Limits {
            hidden: project.chain(self.off_limits()).chain(&survey.hidden).cloned().collect(),
            read_only: survey.read_only.iter().cloned().chain(not_covered).collect(),
            hides_objects_for: stored.iter().find(matters).map(|path| self.relative(path)),
            // A commit would take a hidden file's stand-in for its content.
            may_write_git: may_write_git && stored.is_empty(),
        })
    }

    /// `text` without the keys that zz knows of, or any private key.
    pub fn masked(&self, text: &str) -> String {
        self.secrets.mask(&without_private_keys(text))
    }

    /// The same, and without whatever else looks like a secret.
    pub fn scrubbed(&self, text: &str) -> String {
        self.secrets.scrubbed(text)
    }

    pub fn scrubbed_event(&self, event: Event) -> Event {
        let mut json = serde_json::json!(event);
        self.secrets.scrub(&mut json);
        serde_json::from_value(json).unwrap_or(event)
    }

    /// For the output of a command that could read the hidden files, as verify can.
    pub fn without_hidden(&self, output: &str) -> String {
        let (mut pieces, mut room) = (Vec::new(), MAX_MASKED_BYTES as usize);
        let hidden = self.survey().hidden.into_iter();
        for file in hidden.flat_map(|place| ignore::WalkBuilder::new(place).standard_filters(false).build()).flatten() {
            let Some(content) = small_file(file.path()).filter(|content| content.len() <= room) else { continue };
            room -= content.len();
            for line in String::from_utf8_lossy(&content).trim_start_matches('\u{feff}').lines().map(str::trim) {
                let (name, value) = line.split_once(['=', ':']).unwrap_or_default();
                let value = value.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'', ',']);
                let is_credential = is_env_file(file.path()) || secrets::is_secret_name(name.trim_matches(['"', ' ']));
                pieces.extend([line].into_iter().chain(is_credential.then_some(value)).map(str::to_owned));
            }
        }
        Secrets::new(pieces.iter().filter(|piece| output.contains(piece.as_str()))).mask(&self.secrets.scrubbed(output))
    }
}
