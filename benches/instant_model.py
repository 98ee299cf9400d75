"""A model that answers at once, and has each agent add a line to README.md with that agent's own tools."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

LINE = "A line from the benchmark."
VERIFY = f"grep -qF '{LINE}' README.md"


def as_responses(request: Any) -> list[Any]:
    """Codex applies a patch, and runs the verify command itself."""
    commands = [
        f"apply_patch <<'E'\n*** Begin Patch\n*** Update File: README.md\n@@\n+{LINE}\n*** End Patch\nE",
        VERIFY,
    ]
    done = [entry.get("type") for entry in request["input"]].count("function_call_output")
    item: Any = {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Done"}],
    }
    if done < len(commands):
        arguments = json.dumps({"cmd": commands[done], "login": False, "yield_time_ms": 30000})
        item = {"type": "function_call", "call_id": f"c{done}", "name": "exec_command", "arguments": arguments}
    start, end = ({"type": f"response.{stage}", "response": {"id": "r"}} for stage in ("created", "completed"))
    return [start, {"type": "response.output_item.done", "item": item}, end]


def as_chat(request: Any, readme: str) -> list[Any]:
    delta: Any = {"content": "Done"}
    if all(message["role"] != "tool" for message in request["messages"]):
        last = readme.splitlines()[-1]
        name, arguments = "edit", {"path": "README.md", "old": last, "new": f"{last}\n{LINE}"}
        if all(tool["function"]["name"] != name for tool in request["tools"]):
            name, arguments = "fs.write_file", {"file": "README.md", "content": f"{readme}{LINE}\n"}
        function = {"name": name, "arguments": json.dumps(arguments)}
        delta = {"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "stop" if "content" in delta else "tool_calls"}
    return [{"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]}, {"choices": [ending]}]


class InstantModel:
    def __init__(self, readme: Path) -> None:
        self.bytes_heard = 0
        model = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                model.bytes_heard += len(body)
                if self.path.endswith("/responses"):
                    frames = [f"event: {it['type']}\ndata: {json.dumps(it)}" for it in as_responses(json.loads(body))]
                else:
                    frames = [f"data: {json.dumps(it)}" for it in as_chat(json.loads(body), readme.read_text())]
                    frames.append("data: [DONE]")
                head = "HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n"
                self.wfile.write((head + "".join(f"{frame}\n\n" for frame in frames)).encode())

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = server.server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
