"""Many changes at once: landing beside a loop of git commands, batches, the pool, and how jobs scale."""

import json
import os
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Timing, World, report

ROUNDS, CHANGES, JOBS, VERIFY_SECONDS = 5, 50, 16, 2
RUN_TASK = '--exec=eval "$ZZ_TASK"'
# The least that lands a change: a merge in memory, a commit, and a move of the branch. No checkout is updated.
GIT_LOOP = """
for head in "$@"; do
    tip=$(git rev-parse loop)
    tree=$(git merge-tree --write-tree $tip $head)
    git update-ref refs/heads/loop $(git commit-tree -p $tip -m Land $tree) $tip
done
"""


@contextmanager
def model(world: World, seconds: float) -> Iterator[None]:
    """Approves every change, and writes a file for each task."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if any(tool["function"]["name"] == "review" for tool in request["tools"]):
                call = {"name": "review", "arguments": json.dumps({"approve": True, "reason": "Fine."})}
            else:
                call = {"name": "write", "arguments": json.dumps({"path": f"new{time.time_ns()}", "content": "New."})}
            is_done = request["messages"][-1]["role"] == "tool"
            delta = {"content": "Done."} if is_done else {"tool_calls": [{"index": 0, "id": "1", "function": call}]}
            time.sleep(seconds)
            self.send_response(200)
            self.end_headers()
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, *_: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        before, address = world.env, f"http://127.0.0.1:{server.server_port}/v1"
        world.env = {**before, "ZZ_PROVIDER": "openai", "OPENAI_BASE_URL": address}
        yield
        world.env = before
        server.shutdown()


def approve(world: World, count: int) -> list[str]:
    """Changes from one commit, each to a file of its own. Returns their heads."""
    world.zz("repo", "set", "--review=any", "--verify=")
    files = [path for path in world.git("ls-files").splitlines() if path.endswith((".go", ".rs", ".py"))]
    tasks = "".join(f"echo >>'{path}'\n" for path in files[:: len(files) // count][:count])
    world.zz("repo", "ask", "--from-file", "-", stdin=tasks)
    world.zz("work", "--until-idle", "--scope=contributor", "--jobs=2", RUN_TASK)
    with model(world, 0):
        world.zz("work", "--until-idle", "--scope=contributor", "--jobs=2")
    return [ask["payload"]["head"] for ask in world.zz("ask", "list", "--kind=submit_changeset", "--status=open")]


def land(world: World, count: int) -> float:
    before = world.git("rev-parse", "HEAD").strip()
    millis = world.time([world.binary, "work", "--until-idle", "--scope=coordinator"])
    if int(world.git("rev-list", "--count", f"{before}..HEAD")) != count:
        raise SystemExit("Not every change landed.")
    return millis


def landing(world: World) -> None:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        heads = approve(world, CHANGES)
        world.git("branch", "--force", "loop")
        theirs.append(world.time(["/bin/sh", "-ec", GIT_LOOP, "sh", *heads]))
        ours.append(land(world, CHANGES))
    zz, git = Timing(ours), Timing(theirs)
    report(f"Land {CHANGES} changes", zz, f"a loop of git commands {git}", zz.median / git.median, 0.5)

    approve(world, JOBS)
    world.zz("repo", "set", f"--verify=sleep {VERIFY_SECONDS}")
    seconds, serial = land(world, JOBS) / 1000, JOBS * VERIFY_SECONDS
    report(f"Land {JOBS} with a {VERIFY_SECONDS} s verify", f"{seconds:.1f} s", f"{serial} s", seconds / serial, 0.25)


def pool(world: World) -> None:
    """From a claim to the start of its author, which includes the search of the Ladder for its prompt."""
    world.zz("repo", "set", "--verify=")
    ours, theirs, tree = [], [], world.folder / "worktree"
    for _ in range(3 * ROUNDS):
        task = world.zz("repo", "ask", "echo >>README.md")["id"]
        world.zz("work", "--until-idle", RUN_TASK)
        events = world.zz("lane", "show", task)["transcript"]
        claimed, working = (datetime.fromisoformat(it["at"]) for it in events[:2])
        ours.append((working - claimed).total_seconds() * 1000)
        theirs.append(world.time([shutil.which("git") or "git", "worktree", "add", "--detach", str(tree)]))
        world.git("worktree", "remove", str(tree))
    zz, git = Timing(ours), Timing(theirs)
    report("A checkout from the pool", zz, f"`git worktree add` {git}", zz.median / git.median, 0.25)


def scaling(world: World, where: str, *repo: str) -> None:
    def seconds(jobs: int) -> float:
        world.zz("repo", "ask", *repo, "--from-file", "-", stdin="Add a file\n" * JOBS)
        return world.time([world.binary, "work", *repo, "--until-idle", f"--jobs={jobs}"]) / 1000

    world.zz("repo", "set", *repo, "--verify=true", "--review=any", "--review-limit=100")
    with model(world, 1):
        cold = seconds(JOBS)
        # The new checkouts would otherwise still be on their way to the disk.
        os.sync()
        warm, alone = statistics.median(seconds(JOBS) for _ in range(ROUNDS)), seconds(1)
    for state, taken in [("an empty pool", cold), ("a warm pool", warm)]:
        shown = f"{taken:.1f} s, or {alone / taken:.1f}× as fast"
        report(f"{JOBS} jobs {where}, with {state}", shown, f"one job {alone:.1f} s", taken / alone, round(1 / 12, 3))


def measure(world: World) -> None:
    world.zz("repo", "create", "small")
    scaling(world, "in a new repo", "small")
    scaling(world, "in this repo", "repo")
    pool(world)
