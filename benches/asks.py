"""Queue commands, beside the `sqlite3` shell running one statement on a copy of the same database."""

import sqlite3
from collections.abc import Callable
from contextlib import closing

from harness import Command, World, find_peer, report

ASKS = 10_000
RUNS = 100

POST = """INSERT INTO asks (id, repo, lane, kind, class, status, sender, priority, depends_on, attempts, payload,
                            created_at, fence, revision)
          VALUES ('new{run}', '{repo}', '_repo', 'work', 'work', 'open', 'bench', 0, '[]', 0,
                  '{{"description": "One more task"}}', 0, 0, 0) RETURNING id"""
CLAIM = """UPDATE asks SET status = 'claimed', holder = 'bench', fence = fence + 1
           WHERE id = '{id}' AND status = 'open' RETURNING id"""
SHOW = "SELECT * FROM asks WHERE id = '{id}'"
LIST = "SELECT * FROM asks WHERE repo = '{repo}' ORDER BY priority DESC, seq LIMIT 50"


def measure(world: World) -> None:
    shell = find_peer("sqlite3")
    if shell is None:
        return
    tasks = "".join(f"Handle case {number} in the parser, and add a test for it\n" for number in range(ASKS))
    posted = world.zz("repo", "ask", "--from-file", "-", stdin=tasks)[:: ASKS // (RUNS + 1)]
    copy = str(world.folder / "copy.db")
    with closing(sqlite3.connect(world.folder / "zz/state/zz.db")) as queue, closing(sqlite3.connect(copy)) as target:
        queue.backup(target)

    def compare(work: str, args: Callable[[str], Command], statement: str) -> None:
        ours, floor = world.side_by_side(
            RUNS,
            lambda run: [world.binary, *args(posted[run]["id"])],
            lambda run: [shell, copy, statement.format(run=run, **posted[run])],
        )
        report(f"{work}, with {ASKS:,} Asks", ours, f"sqlite3 {floor}", ours.median / floor.median, 2)

    compare("Post", lambda _: ["repo", "ask", "One more task"], POST)
    compare("Claim", lambda ask: ["ask", "claim", ask], CLAIM)
    compare("Show", lambda ask: ["ask", "show", ask], SHOW)
    compare("List 50", lambda _: ["ask", "list", "--limit", "50"], LIST)
