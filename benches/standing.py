"""Standing agents: status, check, waking, idling and a backlog."""

import json
import queue
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import Timing, World, compare, find_peer, report
from terminal import Terminal
from wake import IDLE_SECONDS, cpu_seconds

AGENTS, WAKES, WAKE_MILLIS = 1000, 200, 50
AGENT = """---
name: Agent {n}
description: Looks after the reports of team {n}, and passes on what matters.
accepts:
  - event: report.{n}.filed
    idempotency_key: "report:{{id}}"
publishes: [report.{next}.filed]
schedules:
  - cron: "{minute} 9 1 1 *"
    timezone: Europe/Paris
    catchup: latest
tools: [read, grep, write]
retry: {{max_attempts: 3, backoff_seconds: 10}}
---
Report {{{{ event.payload.id }}}} was filed by {{{{ event.payload.author | default("someone") }}}}.
{{% for line in event.payload.lines %}}
- {{{{ line | trim }}}}
{{% endfor %}}
Read it with care, note what has changed since the last one, and pass on what the next team has to know.
"""
PYTHON_CHECK = """
import glob, jinja2, yaml
environment = jinja2.Environment()
for path in glob.glob("agents/*.md"):
    _, front, body = open(path).read().split("---\\n", 2)
    yaml.load(front, yaml.CSafeLoader), environment.parse(body)
"""
REPLY = {"choices": [{"index": 0, "delta": {"content": "Done"}, "finish_reason": "stop"}]}


def serve_model(world: World) -> "queue.Queue[float]":
    """It answers at once, and tells when each request came."""
    times: queue.Queue[float] = queue.Queue()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            times.put(time.perf_counter())
            body = f"data: {json.dumps(REPLY)}\n\ndata: [DONE]\n\n"
            self.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    world.env |= {"ZZ_PROVIDER": "openai", "OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
    return times


@contextmanager
def runtime(world: World) -> Iterator[int]:
    try:
        yield world.zz("up", "--detach")["pid"]
    finally:
        world.zz("down")


def time_status(world: World, work: str) -> None:
    ours, floor = world.side_by_side(200, lambda _: [world.binary, "status"], lambda _: [world.binary, "--version"])
    compare(work, ours, "`zz --version`", floor, 2)


def idle(world: World, pid: int, work: str, codex_mb: float | None) -> None:
    time.sleep(2)
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    busy = (cpu_seconds(pid) - before) / IDLE_SECONDS
    megabytes = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6
    peer = f"Codex {codex_mb:.0f} MB" if codex_mb else ""
    report(work, f"{megabytes:.1f} MB, {busy:.4%} of a core", peer, megabytes / codex_mb if codex_mb else None, 0.15)


def idle_codex(world: World) -> float | None:
    if not (codex := find_peer("codex")):
        return None
    world.configure_codex(9)
    with Terminal([codex], world.env) as app:
        app.wait_for("Ask Codex")
        app.drain(IDLE_SECONDS)
        return app.resident_mb()


def wake(world: World, requests: "queue.Queue[float]") -> None:
    def once() -> float:
        time.sleep(random.uniform(0.02, 0.06))
        started = time.perf_counter()
        world.run_quietly([world.binary, "event", "publish", "go"])
        return (requests.get(timeout=10) - started) * 1000

    timing = Timing([once() for _ in range(WAKES)])
    worst = timing.percentile(99)
    work = "From starting `event publish` to the model's request"
    report(work, f"{timing}, p99 {worst:.1f} ms", f"{WAKE_MILLIS} ms", worst / WAKE_MILLIS, 1)


def drain(world: World, requests: "queue.Queue[float]", event: str, count: int) -> float:
    for _ in range(count):
        world.run_quietly([world.binary, "event", "publish", event])
    started = time.perf_counter()
    with runtime(world):
        return max(requests.get(timeout=60) for _ in range(count)) - started


def measure(world: World) -> None:
    requests, codex_mb, folder = serve_model(world), idle_codex(world), world.clone / "agents"
    subprocess.run(["rm", "-rf", folder], check=True)
    folder.mkdir()
    for slug, more in {"plain": "[go, file.created]", "locked": "[lock]\nlocks: [one]"}.items():
        accepts = more.replace("file.created", "{event: file.created, filter: {dir: inbox}}, zz.changeset.landed")
        front = f"name: A\ndescription: B\naccepts: {accepts}\nschedules: [{{cron: 0 9 1 1 *}}]"
        (folder / f"{slug}.md").write_text(f"---\n{front}\n---\nEvent {{{{ event.id }}}}\n")
    world.zz("reload")
    with runtime(world) as pid:
        idle(world, pid, "An idle runtime", codex_mb)
        time_status(world, "`status`")
        wake(world, requests)
    for event, work in {"go": "A backlog", "lock": "A backlog behind one lock"}.items():
        small, large = (drain(world, requests, event, count) for count in (1000, 10_000))
        report(f"{work}, of 10,000 events", f"{large:.1f} s", f"1,000 in {small:.2f} s", large / small, 10)

    for n in range(AGENTS):
        (folder / f"agent-{n}.md").write_text(AGENT.format(n=n, next=(n + 1) % AGENTS, minute=n % 60))
    if subprocess.run([sys.executable, "-c", "import jinja2, yaml"], check=False).returncode == 0:
        python = [sys.executable, "-c", PYTHON_CHECK]
        ours, peer = world.side_by_side(20, lambda _: [world.binary, "check"], lambda _: python)
        compare("`check` of 1,000 agents", ours, "PyYAML with libyaml, and Jinja", peer, 0.25)
    report("`reload` of 1,000", world.side_by_side(10, lambda _: [world.binary, "reload"])[0], "")
    with runtime(world) as pid:
        idle(world, pid, "An idle runtime, with 1,000 agents", codex_mb)
        time_status(world, "`status`, with 1,000 agents and 22,000 runs")
