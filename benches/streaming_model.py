"""A chat completions server that says a hundred words a second. A task takes two seconds, and writes a file."""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = """## The parser

It reads **one token** ahead, and `parse_item` calls itself for each *nested* list.

- Errors name their line.
- Nothing is copied.

```rust
fn parse_item(input: &mut Input) -> Result<Item> {
    let name = input.word().ok_or("a name")?; // It may be quoted.
    Ok(Item { name, depth: input.depth + 1 })
}
```

"""


class Handler(BaseHTTPRequestHandler):
    def emit(self, delta: object, finish: str | None = None) -> None:
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        pages = re.search(r"Write (\d+) pages", messages[-1]["content"])
        for word in (PAGE * int(pages[1])).split(" ") if pages else (f"word{number}" for number in range(100)):
            self.emit({"content": f"{word} "})
            time.sleep(0.01)
        if pages or messages[-1]["role"] == "tool":
            self.emit({}, "stop")
        else:
            write = {"name": "write", "arguments": json.dumps({"path": "bench.txt", "content": "Done.\n"})}
            self.emit({"tool_calls": [{"index": 0, "id": "call", "function": write}]}, "tool_calls")
        self.wfile.write(b"data: [DONE]\n\n")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
