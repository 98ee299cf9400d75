//! Recognising secrets: files that hold them, and tokens in text.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use bstr::ByteSlice;
use regex::{Regex, RegexBuilder};

pub const MASK: &str = "[redacted]";
/// A placeholder key such as "x" would mask ordinary words.
const MIN_SECRET_BYTES: usize = 8;
const TOKEN_STARTS: &str = "sk- sk_live_ sk_test_ rk_live_ rk_test_ gsk_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- xoxa- \
                            xoxb- xoxp- xoxr- xoxs- xapp- AKIA ASIA AIza ya29. SG. pypi-Ag AGE-SECRET-KEY-1 zzt_";
/// Names in code start with these too, but have more underscores.
const PLAIN_TOKEN_STARTS: [&str; 2] = ["hf_", "npm_"];

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|it| it == word)
}

/// `.env`, `.env.local`, `.envrc` and `prod.env`, but not `.envoy.yml` or `app.env.ts`. `name` is in lower case.
pub fn is_env_name(name: &str) -> bool {
    let rest = name.strip_prefix(".env");
    rest.is_some_and(|rest| among("rc s", rest) || !rest.starts_with(char::is_alphabetic)) || name.ends_with(".env")
}

pub fn holds_private_key(content: &[u8]) -> bool {
    // Code that only names such a header has no run of base64 after it.
    let has_key_after = |at: usize| {
        let after = &content[at..content.len().min(at + 400)];
        after.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte)).any(|run| run.len() >= 40)
    };
    let is_header = |at: &usize| [&b"-----"[..], b" BLOCK-----"].iter().any(|end| content[at + 11..].starts_with(end));
    content.find_iter("PRIVATE KEY").filter(is_header).any(has_key_after)
}

/// Whether a variable of this name is likely to hold a credential.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let (words, endings) = ("PASS PWD PAT CREDENTIALS", ["TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY"]);
    name.split(['_', '-', '.']).any(|word| among(words, word) || endings.iter().any(|it| word.ends_with(it)))
        || name.ends_with("_KEY")
}

/// For a line of a package manager's settings.
pub fn has_credentials(line: &str) -> bool {
    let line = line.to_lowercase();
    ["_auth", "token", "password"].iter().any(|word| line.contains(word))
        || line.split_once("://").is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')))
}

/// Whether `value` is unlike a word, so that masking it wherever it appears hides nothing else.
pub fn looks_random(value: &str) -> bool {
    let has = |test: fn(char) -> bool| value.contains(test);
    !value.starts_with(['/', '~']) && (value.len() >= 16 || (has(char::is_numeric) && has(char::is_alphabetic)))
}

/// `text` with the well-known kinds of API token masked, and the passwords in addresses.
pub fn without_tokens(text: &str) -> Cow<'_, str> {
    static STARTS: LazyLock<Option<AhoCorasick>> =
        LazyLock::new(|| AhoCorasick::new(TOKEN_STARTS.split(' ').chain(PLAIN_TOKEN_STARTS).chain(["://"])).ok());
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let (bytes, mut masked, mut done) = (text.as_bytes(), String::new(), 0);
    let run =
        |from: usize, is_part: &dyn Fn(&u8) -> bool| from + bytes[from..].iter().take_while(|it| is_part(it)).count();
    for found in STARTS.iter().flat_map(|starts| starts.find_iter(text)) {
        let (start, end, before) = (found.start(), found.end(), &bytes[..found.start()]);
        let is_apart = !before.last().is_some_and(is_word) || matches!(before, [.., b'\\', b'n' | b'r' | b't']);
        let secret = match &text[start..end] {
            _ if start < done => None,
            "://" => {
                let colon = run(end, &|byte| is_word(byte) || b".%+-".contains(byte));
                let is_part = |byte: &u8| is_word(byte) || b"!$%&*+.=^~-".contains(byte);
                let password = (bytes.get(colon) == Some(&b':')).then(|| colon + 1..run(colon + 1, &is_part));
                password.filter(|password| !password.is_empty() && bytes.get(password.end) == Some(&b'@'))
            }
            _ if !is_apart => None,
            "hf_" | "npm_" => Some(start..run(end, &u8::is_ascii_alphanumeric)).filter(|it| it.end - end >= 30),
            _ => Some(start..run(end, &|byte| is_word(byte) || b".-".contains(byte))).filter(|it| it.end - end >= 16),
        };
        if let Some(secret) = secret {
            masked.extend([&text[done..secret.start], MASK]);
            done = secret.end;
        }
    }
    if done == 0 { Cow::Borrowed(text) } else { Cow::Owned(masked + &text[done..]) }
}

/// `text` with the body of each private key masked, also where it is a string in JSON or code.
pub fn without_private_keys(text: &str) -> Cow<'_, str> {
    static KEY: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let pattern = r"(PRIVATE KEY(?: BLOCK)?-----)[ -,.-~\s]{0,200}?[A-Za-z0-9+/]{40}(?:[A-Za-z0-9+/=\s]|\\[nr])*";
        RegexBuilder::new(pattern).unicode(false).build().ok()
    });
    let key = text.contains("PRIVATE KEY").then(|| KEY.as_ref()).flatten();
    key.map_or(Cow::Borrowed(text), |key| key.replace_all(text, format!("${{1}}{MASK}")))
}

/// Known secrets, to be masked wherever they appear.
#[derive(Clone, Default)]
pub struct Secrets(Option<AhoCorasick>);

impl Secrets {
    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let secrets = secrets.into_iter().map(|secret| secret.as_ref().to_owned());
        let real: Vec<_> = secrets.filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect();
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&real).ok();
        Self((!real.is_empty()).then(build).flatten())
    }

    pub fn mask(&self, text: &str) -> String {
        let Some(secrets) = &self.0 else { return text.to_owned() };
        let mut masked = String::with_capacity(text.len());
        secrets.replace_all_with(text, &mut masked, |_, _, masked| {
            masked.push_str(MASK);
            true
        });
        masked
    }

    /// For what is recorded or printed for others: masks these, and whatever else looks like a secret.
    pub fn scrubbed(&self, text: &str) -> String {
        self.mask(&without_private_keys(&without_tokens(text)))
    }

    pub fn scrub(&self, value: &mut serde_json::Value) {
        use serde_json::Value;
        match value {
            Value::String(text) => *text = self.scrubbed(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.scrub(field)),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_and_passwords_are_masked() {
        let tail = "a1".repeat(18);
        for start in ["gho_", "xoxp-", "hf_", "npm_", "AGE-SECRET-KEY-1", "sk-"] {
            assert_eq!(without_tokens(&format!("\"é\\n{start}{tail}\"")), "\"é\\n[redacted]\"");
        }
        assert_eq!(without_tokens("https://u:pass@host/x"), "https://u:[redacted]@host/x");
        let plain = "npm_package_config_registry_name task-list-with-a-long-name http://host:80/a@b";
        assert_eq!(without_tokens(plain), plain);
    }

    #[test]
    fn a_private_key_is_masked_and_a_mention_of_one_is_not() {
        let body = "Ab1+".repeat(16);
        for gap in ["\n", "\r\n", "\\n"] {
            let key = format!("-----BEGIN PRIVATE KEY-----{gap}{body}{gap}{body}{gap}-----END PRIVATE KEY-----");
            assert_eq!(without_private_keys(&key), "-----BEGIN PRIVATE KEY-----[redacted]-----END PRIVATE KEY-----");
        }
        let code = "if line == \"-----BEGIN PRIVATE KEY-----\" { parse(line) }";
        assert_eq!(without_private_keys(code), code);
    }
}
