//! The sandbox on macOS, by `sandbox-exec`. It is not tested there. Loopback cannot be made private, so only the
//! `ports` are open.

use std::ffi::OsString;

use super::{Grant, Plan};

const BASE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write* (subpath "/dev"))
; Of terminals, only those that the command has made itself.
(deny file-read-data file-write* (regex #"^/dev/tty"))
(allow file-read-data file-write* (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(deny appleevent-send lsopen)
(deny signal)
(allow signal (target same-sandbox))
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.pasteboard.1"))
(deny network-outbound (remote unix-socket))
"#;

/// The last rule that matches decides. Paths are parameters, so that none can be read as a rule.
pub fn prefix(plan: &Plan) -> Vec<OsString> {
    let (mut profile, mut words) = (BASE.to_owned(), vec![OsString::from("/usr/bin/sandbox-exec")]);
    if plan.network {
        profile.push_str("(allow network-outbound (literal \"/private/var/run/mDNSResponder\"))\n");
    } else {
        profile.push_str("(deny network-outbound (remote ip \"*:*\"))\n");
        profile.extend(
            plan.ports.iter().map(|port| format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n")),
        );
    }
    for (number, (path, grant)) in plan.places.iter().enumerate() {
        let place = format!("(subpath (param \"P{number}\"))");
        profile.push_str(&match grant {
            Grant::Read | Grant::Text(_) => format!("(allow file-read-data {place}) (deny file-write* {place})\n"),
            Grant::Write | Grant::WriteIn(_) => format!("(allow file-read-data file-write* {place})\n"),
            Grant::Scratch | Grant::Hidden => format!("(deny file-read-data file-write* {place})\n"),
        });
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        words.extend(["-D".into(), parameter]);
    }
    words.extend(["-p".into(), profile.into()]);
    words
}
