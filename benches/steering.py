"""`ps` and `stats` with 10,000 Lanes beside the `sqlite3` shell, and how soon a stop takes effect."""

import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

from harness import Timing, World, compare, find_peer, report

LANES, STOPS = 10_000, 20
COPIED = {"lanes": ["id", "name", "task"], "asks": ["id", "work_lane"], "history": ["ask"]}
QUERIES = {
    "ps": "SELECT * FROM lanes ORDER BY seq; SELECT * FROM asks ORDER BY repo, priority DESC, seq",
    "stats": """SELECT lane, kind, actor, verdict, CASE WHEN kind IN ('work', 'resolve_conflict') THEN payload END
                FROM history WHERE type = 'ANSWER' ORDER BY seq""",
}


def multiply(database: Path, lane: str) -> None:
    """Copies the rows of the one task that has landed, with a number after each id."""
    with closing(sqlite3.connect(database)) as queue, queue:
        for table, ids in COPIED.items():
            columns = [row[1] for row in queue.execute(f"PRAGMA table_info({table})")]
            changed = {name: f"{name} || n" for name in ids} | {"seq": "NULL"}
            changed |= {name: f"replace({name}, '{lane}', '{lane}' || n)" for name in ("lane", "payload")}
            values = ", ".join(changed.get(name, name) for name in columns)
            numbers = f"WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {LANES})"
            own = "WHERE id <> '_repo'" if table == "lanes" else ""
            queue.execute(f"{numbers} INSERT INTO {table} SELECT {values} FROM numbers, {table} {own}")


def stop(world: World) -> float:
    """Until the last process of a task's command has gone."""
    pipe, task = world.folder / "pipe", world.zz("repo", "ask", "Wait")["id"]
    command = [world.binary, "work", "--until-idle", "--exec", f"(echo; sleep 60) >{pipe} & wait"]
    with subprocess.Popen(command, env=world.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        with pipe.open() as output:
            output.readline()
            time.sleep(hash(task) % 400 / 1000)
            started = time.perf_counter()
            world.zz("stop", task, "--yes")
            output.read()
        return (time.perf_counter() - started) * 1000


def beside(world: World, name: str, shell: list[str]) -> None:
    ours, peer = world.side_by_side(20, lambda _: [world.binary, name, "--json"], lambda _: shell)
    compare(f"`{name}`, with 10,000 Lanes", ours, "`sqlite3`", peer, 2)


def measure(world: World) -> None:
    task = world.zz("repo", "ask", "Add a file that says what the project is for")["id"]
    review = world.zz("work", "--until-idle", "--exec", "echo new >new.txt")["to_review"][0]
    world.zz("ask", "answer", review, "--grant")
    database = world.folder / "zz/state/zz.db"
    multiply(database, world.zz("ask", "show", task)["work_lane"])
    if shell := find_peer("sqlite3"):
        for name, query in QUERIES.items():
            beside(world, name, [shell, "-json", str(database), query])
    subprocess.run(["mkfifo", world.folder / "pipe"], check=True)
    timing = Timing([stop(world) for _ in range(STOPS)])
    worst = max(timing.millis)
    report("From `stop` to no process left", f"{timing}, at most {worst:.0f} ms", "1 s", worst / 1000, 1)
