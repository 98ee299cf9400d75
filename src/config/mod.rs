//! Home, the user's settings, and the environment as a value. Nothing else reads the process's own environment.

mod bridges;
mod env;
mod files;
mod format;
mod home;
mod layers;
mod salmonloop;
mod settings;

use sha2::{Digest, Sha256};

pub use bridges::{A2aSettings, McpServer};
pub use env::{AUTONOMOUS, Env, ID_FILE, SECRET_VARIABLES};
pub use files::{TomlFile, check_room, read_file, read_text, write_file};
pub use format::{FORMAT, check_format, check_format_in, mark_format_in};
pub use home::Home;
pub use layers::{CONFIG_PATH, Layer, OWN_FOLDER, edit_settings, own_folder, repo_layers, store_allow_rule};
pub use settings::{Config, Density, LogMode, PermissionMode, Place, Profile, RuleLists, Section};

/// SHA-256, in hex.
pub fn digest(bytes: &[u8]) -> String {
    let digits = Sha256::digest(bytes).into_iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}
