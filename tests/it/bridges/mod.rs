//! Editors, other agents and MCP, in both directions.

mod a2a;
mod acp;
mod counterparts;
mod mcp;
mod tools;
mod workers;

use crate::support::*;

/// Each is refused, and the server goes on.
#[track_caller]
fn refuses_what_is_no_request(rpc: &mut Rpc) {
    let (huge, deep) = (format!("\"{}\"", "x".repeat(17 << 20)), "[".repeat(100_000));
    let lines: [(&[u8], i32); 6] = [
        (b"{not json", -32700),
        (b"\xff\xfe\xfd", -32700),
        (deep.as_bytes(), -32700),
        (huge.as_bytes(), -32600),
        (b"42", -32600),
        (br#"{"jsonrpc": "2.0", "id": 7, "method": 1}"#, -32600),
    ];
    for (line, code) in lines {
        rpc.write(b"\r");
        rpc.write(line);
        assert_eq!(rpc.next()["error"]["code"], code, "{}", String::from_utf8_lossy(&line[..line.len().min(50)]));
    }
    assert_eq!(rpc.error_code("no/such", json!({})), -32601);
}
