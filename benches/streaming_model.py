"""A chat completions server whose every task is a hundred words a second for two seconds, and a file written."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def emit(self, delta: object, finish: str | None = None) -> None:
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for word in range(100):
            self.emit({"content": f"word{word} "})
            time.sleep(0.01)
        if messages[-1]["role"] == "tool":
            self.emit({}, "stop")
        else:
            write = {"name": "write", "arguments": json.dumps({"path": "bench.txt", "content": "Done.\n"})}
            self.emit({"tool_calls": [{"index": 0, "id": "call", "function": write}]}, "tool_calls")
        self.wfile.write(b"data: [DONE]\n\n")


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
