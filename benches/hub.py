"""The hub beside Gitea: new tasks, merges and memory. And how soon one of a thousand idle workers claims."""

import asyncio
import base64
import json
import os
import random
import secrets
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from fleet import RUN_TASK
from harness import Timing, World, find_peer, report
from wake import cpu_seconds

CLIENTS, ROUNDS, SECONDS, MERGES, WORKERS, CLAIMS = 8, 5, 2, 10, 1000, 200
ZZ_PORT, GITEA_PORT = 7421, 3000
TOOLS = "/api/repos/bench@example.com/repo/tools"
GITEA_CONFIG = f"""
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {GITEA_PORT}
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


class Server:
    def __init__(self, pid: int, port: int, authorization: str) -> None:
        self.pid, self.port, self.authorization, self.at_first = pid, port, authorization, 0.0

    def send(self, path: str, body: object, method: str = "POST") -> tuple[int, bytes]:
        connection = HTTPConnection("127.0.0.1", self.port)
        headers = {"Authorization": self.authorization, "Content-Type": "application/json"}
        connection.request(method, path, json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()

    def call(self, path: str, body: object) -> Any:
        status, answer = self.send(path, body)
        if status >= 300:
            raise SystemExit(f"{path}: {status} {answer!r}")
        return json.loads(answer)

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def rate(self, path: str, body: object) -> float:
        """Requests a second that succeed. Each client waits for its answer, and sends a key as zz itself does."""
        content = json.dumps(body)
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: {self.authorization}\r\n"
        tail = f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"

        async def client(until: float) -> int:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            done = 0
            while time.perf_counter() < until:
                writer.write(f"{head}Idempotency-Key: {secrets.token_hex()}\r\n{tail}".encode())
                answer = (await reader.readuntil(b"\r\n\r\n")).lower()
                _, has_length, length = answer.partition(b"content-length: ")
                await (reader.readexactly(int(length.split()[0])) if has_length else reader.readuntil(b"0\r\n\r\n"))
                done += answer.startswith(b"http/1.1 20")
            writer.close()
            return done

        async def crowd() -> float:
            started = time.perf_counter()
            done = await asyncio.gather(*(client(started + SECONDS) for _ in range(CLIENTS)))
            return sum(done) / (time.perf_counter() - started)

        return asyncio.run(crowd())


@contextmanager
def running(command: list[str], env: dict[str, str], port: int, health: str) -> Iterator[Server]:
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        server = Server(process.pid, port, "")
        try:
            while process.poll() is None:
                with suppress(ConnectionError):
                    server.send(health, None, "GET")
                    break
                time.sleep(0.1)
            time.sleep(3)
            server.at_first = server.megabytes()
            yield server
        finally:
            process.terminate()


@contextmanager
def hub(world: World) -> Iterator[Server]:
    command = [world.binary, "hub", f"--listen=127.0.0.1:{ZZ_PORT}"]
    env = world.env | {name: value for name, value in os.environ.items() if name == "ZZ_DATABASE"}
    with running(command, env, ZZ_PORT, "/healthz") as server:
        invite = world.zz("hub", "invite", "bench@example.com")
        server.authorization = f"Bearer {invite['id'].rpartition(':')[2]}"
        world.zz("login", invite["url"])
        world.zz("repo", "set", "--review=any", "--review-limit=100000")
        world.zz("repo", "publish")
        yield server


@contextmanager
def gitea(world: World, program: str) -> Iterator[Server]:
    folder = world.folder / "gitea"
    (folder / "custom/conf").mkdir(parents=True)
    (folder / "custom/conf/app.ini").write_text(GITEA_CONFIG)
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": "nobody", "GITEA_WORK_DIR": str(folder)}
    # It refuses to run as root.
    command = ["unshare", "--map-user=65534", "--map-group=65534", program]
    user, password = "--username=bench", secrets.token_hex()
    create = ["create", user, f"--password={password}", "--email=bench@example.com", "--must-change-password=false"]
    for words in (["migrate"], ["admin", "user", *create]):
        subprocess.run([*command, *words], env=env, check=True, capture_output=True)
    mint = [*command, "admin", "user", "generate-access-token", user, "--scopes=all", "--raw"]
    token = subprocess.check_output(mint, env=env, text=True).split()[-1]
    with running([*command, "web"], env, GITEA_PORT, "/api/healthz") as server:
        server.authorization = f"token {token}"
        server.call("/api/v1/user/repos", {"name": "repo", "default_branch": "main"})
        world.git("push", "--quiet", f"http://bench:{token}@127.0.0.1:{GITEA_PORT}/bench/repo", "HEAD:refs/heads/main")
        yield server


def each_second(count: int, work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return count / (time.perf_counter() - started)


def zz_merges(world: World, server: Server, together: int) -> float:
    """Each is approved, claimed, merged and landed, and at the end the Ladder has caught up."""
    count = max(together, MERGES)
    world.zz("repo", "ask", "--from-file=-", stdin="".join(f"echo new >{secrets.token_hex(8)}\n" for _ in range(count)))
    reviews = world.zz("work", "--until-idle", "--scope=contributor", "--jobs=2", RUN_TASK)["to_review"]

    def merge() -> None:
        for first in range(0, count, together):
            for review in reviews[first : first + together]:
                server.call(f"{TOOLS}/ask_answer", {"id": review, "verdict": "grant"})
            ask = server.call(f"{TOOLS}/ask_claim_next", {"classes": ["land"], "lease_ms": 30_000})["result"]
            ticket = {key: ask["claimed"]["ask"][key] for key in ("id", "fence")}
            batch = server.call(f"{TOOLS}/land_prepare", ticket)["result"]["verify"]["batch"]
            landed = server.call(f"{TOOLS}/land_finish", ticket | {"passed": [batch[-1]["commit"], None]})["result"]
            if [ask["status"] for ask in landed["settled"]] != ["granted"] * together:
                raise SystemExit(f"Not all have landed: {landed}")
        server.call(f"{TOOLS}/ladder_read", {"path": "_repo"})

    return each_second(count, merge)


def gitea_merges(server: Server) -> float:
    repo, pulls = "/api/v1/repos/bench/repo", []
    for name in (secrets.token_hex(8) for _ in range(MERGES)):
        server.call(f"{repo}/contents/{name}", {"content": base64.b64encode(b"new\n").decode(), "new_branch": name})
        pulls.append(server.call(f"{repo}/pulls", {"title": name, "head": name, "base": "main"})["number"])

    def merge() -> None:
        for number in pulls:
            # It refuses until it has checked the pull request against the new tip.
            while (status := server.send(f"{repo}/pulls/{number}/merge", {"Do": "merge"})[0]) != 200:
                if status != 405:
                    raise SystemExit(f"Gitea answered a merge with {status}.")
                time.sleep(0.02)

    return each_second(MERGES, merge)


def compare_rates(work: str, ours: list[float], theirs: list[float], target: int) -> None:
    def shown(rates: list[float]) -> str:
        return f"{statistics.median(rates):,.2f} a second ({min(rates):,.2f}–{max(rates):,.2f})"

    ratio = statistics.median(ours) / statistics.median(theirs)
    verdict = f"{ratio:.1f}× (target {target}×: {'met' if ratio >= target else 'MISSED'})"
    print(f"| {work} | {shown(ours)} | Gitea {shown(theirs)} | {verdict} |", flush=True)


def measure(world: World) -> None:
    if (program := find_peer("gitea")) is None:
        return
    with hub(world) as ours, gitea(world, program) as theirs:

        def memory(when: str) -> None:
            time.sleep(10)
            mine, peer = ours.megabytes(), theirs.megabytes()
            report(f"Idle memory, {when}", f"{mine:.1f} MB", f"Gitea {peer:.1f} MB", mine / peer, 0.25)

        report(
            "Idle memory, new",
            f"{ours.at_first:.1f} MB",
            f"Gitea {theirs.at_first:.1f} MB",
            ours.at_first / theirs.at_first,
            0.25,
        )
        world.zz("repo", "create", "tasks")
        theirs.call("/api/v1/user/repos", {"name": "tasks", "auto_init": True})
        memory("with the repo")
        task, issue = {"kind": "work", "payload": {"description": "A bug"}}, {"title": "A bug"}
        post, issues = "/api/repos/bench@example.com/tasks/tools/ask_post", "/api/v1/repos/bench/tasks/issues"
        rates = [(ours.rate(post, task), theirs.rate(issues, issue)) for _ in range(ROUNDS)]
        compare_rates(f"New tasks, {CLIENTS} clients", [rate for rate, _ in rates], [rate for _, rate in rates], 20)
        world.zz("ladder", "build")
        merges = [(zz_merges(world, ours, 1), zz_merges(world, ours, 50), gitea_merges(theirs)) for _ in range(3)]
        alone, together, pulls = map(list, zip(*merges, strict=True))
        compare_rates("Merges, one at a time", alone, pulls, 50)
        compare_rates("Merges, 50 waiting", together, pulls, 50)
        memory("after all that")


def idle_workers(world: World) -> None:
    with hub(world) as server:
        world.zz("repo", "create", "tiny", "--review-limit=100000")
        login = {"ZZ_ID": world.zz("agent", "create", "worker")["id"], "ZZ_API_BASE": f"127.0.0.1:{ZZ_PORT}"}
        heard, said = os.pipe()
        command = [world.binary, "work", "tiny", "--scope=contributor", "--exec=echo done >bench.txt"]
        workers, lines = [], os.fdopen(heard)

        def wait_for(word: str) -> None:
            next(line for line in lines if word in line)

        def post_to_claim() -> float:
            # The review that has just opened is announced too, and the next task comes in the middle of that.
            time.sleep(random.uniform(0.02, 0.06))
            started = time.perf_counter()
            task = {"kind": "work", "payload": {"description": "Write a file"}}
            server.call("/api/repos/bench@example.com/tiny/tools/ask_post", task)
            wait_for("claimed")
            elapsed = time.perf_counter() - started
            wait_for("submitted")
            return elapsed * 1000

        try:
            for number in range(WORKERS):
                # A home each, as on machines of their own. In one home they would also wake each other.
                env = world.env | login | {"ZZ_HOME": str(world.folder / f"worker{number}")}
                workers.append(subprocess.Popen(command, env=env, stdout=said, stderr=said))
                wait_for("Working on")
            time.sleep(2)
            before = cpu_seconds(server.pid)
            time.sleep(30)
            busy, megabytes = (cpu_seconds(server.pid) - before) / 30, server.megabytes()
            timing = Timing([post_to_claim() for _ in range(CLAIMS)])
            streams = server.send("/metrics", None, "GET")[1].decode().partition("\nzz_event_streams ")[2].split()[0]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    worst = timing.percentile(99)
    report(f"Posted to claimed, {streams} idle workers", f"{timing}, p99 {worst:.1f} ms", "50 ms", worst / 50, 1)
    report("The hub, while they wait", f"{busy:.1%} of a core, {megabytes:.0f} MB", "")
