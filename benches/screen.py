"""The full-screen app: key to redraw under load."""

import itertools
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness import Timing, World, report
from terminal import Terminal

KEYS = 400
HALF_A_FRAME_MILLIS = 8
LANES, EVENTS, RUNGS, DIFF_LINES, AGENTS = 10_000, 100_000, 50_000, 20_000, 8
LONG_RUN_SECONDS = 30
DOWN, PAGE_DOWN, PAGE_UP = "j", "\x1b[6~", "\x1b[5~"

GIVE_LANES = """
INSERT INTO lanes (repo, id, name, objective, status, related_lanes, scope, task, agent, tokens, token_limit,
                   created_at, revision)
SELECT repo, 'l' || id, 'case-' || seq, '', 'active', '[]', '[]', id, sender, seq, 0, created_at, revision
FROM asks WHERE work_lane IS NULL;
UPDATE asks SET work_lane = 'l' || id WHERE work_lane IS NULL;
"""
REPEAT_HISTORY = """
INSERT INTO history (at, repo, lane, type, ask, kind, actor, autonomous, verdict, payload)
SELECT at, repo, 'l' || ask, type, ask, kind, actor, autonomous, verdict, payload FROM history WHERE lane = '_repo'
"""


def time_keys(app: Terminal, load: str, keys: list[tuple[str, str]]) -> None:
    """Each key comes with text that only its own frame writes, where others are drawn too."""
    millis = []
    for key, text in itertools.islice(itertools.cycle(keys), KEYS):
        millis.append(app.press(key, text))
        app.drain(0.03)
    timing = Timing(millis)
    worst = timing.percentile(99)
    peer = f"half a frame, {HALF_A_FRAME_MILLIS} ms"
    report(f"Key to redraw, {load}", f"{timing}, p99 {worst:.1f} ms", peer, worst / HALF_A_FRAME_MILLIS, 1)


def post(world: World, count: int) -> None:
    world.zz("repo", "ask", "--from-file", "-", stdin="".join(f"Handle case {n} in the parser\n" for n in range(count)))


def commit_large_files(world: World) -> None:
    """One folder has a rung for each file in it, so that all are in the tree at once."""
    (world.clone / "+many").mkdir()
    for number in range(RUNGS):
        (world.clone / f"+many/file{number}.py").write_text(f"def function{number}(): pass\n")
    lines = (f'fn case_{n}(input: &str) -> bool {{ input == "before {n}" }}\n' for n in range(DIFF_LINES // 2))
    (world.clone / "cases.rs").write_text("".join(lines))
    world.git("-c", "core.bigFileThreshold=1", "add", "+many", "cases.rs")
    world.git("commit", "--quiet", "--message=Add large files")
    world.zz("ladder", "build", "--no-model")


@contextmanager
def streaming_model(world: World) -> Iterator[dict[str, str]]:
    """The environment in which zz uses it."""
    command = [sys.executable, str(Path(__file__).with_name("streaming_model.py"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as model:
        address = f"http://127.0.0.1:{next(model.stdout or iter(())).strip()}/v1"
        try:
            yield {**world.env, "ZZ_PROVIDER": "openai", "OPENAI_BASE_URL": address}
        finally:
            model.kill()


def while_agents_stream(world: World) -> None:
    world.zz("repo", "set", "--review-limit=10000")
    post(world, 2000)
    with streaming_model(world) as env, Terminal([world.binary, "work", f"--jobs={AGENTS}"], env) as app:
        app.wait_for("submitted")
        app.drain(10)
        time_keys(app, f"while {AGENTS} agents stream", [("2", "anes"), ("1", "obs")])
        sizes = []
        for _ in range(4):
            app.drain(LONG_RUN_SECONDS)
            sizes.append(f"{app.resident_mb():.0f}")
        done = len(world.zz("ask", "list", "--kind=changeset_review"))
        report(f"Its memory each {LONG_RUN_SECONDS} s, over {done} tasks", f"{', '.join(sizes)} MB", "")


def measure(world: World) -> None:
    commit_large_files(world)
    world.zz("repo", "ask", "Rename", "--priority=9")
    world.zz("work", "--until-idle", "--exec=sed -i s/before/after/ cases.rs")
    post(world, LANES)
    with closing(sqlite3.connect(world.folder / "zz/state/zz.db")) as queue:
        queue.executescript(GIVE_LANES)
        for _ in range(EVENTS // LANES - 1):
            queue.execute(REPEAT_HISTORY)
        queue.commit()
    moves = [(key, "") for key in [DOWN, DOWN, PAGE_DOWN, PAGE_DOWN, PAGE_UP]]
    with Terminal([world.binary, "top"], world.env) as app:
        app.wait_for("case-")
        report(f"Opening {LANES:,} Lanes", f"{(time.perf_counter() - app.started) * 1000:.0f} ms", "")
        app.drain(3)
        time_keys(app, f"{LANES:,} Lanes", moves)
        app.press("4", "Protocol")
        time_keys(app, f"{EVENTS:,} events", [(PAGE_UP, ""), ("k", ""), (DOWN, "")])
        app.press("3", "+many/")
        app.press(DOWN)
        app.press(" ", "▸ file1000.py")
        app.drain(3)
        time_keys(app, f"{RUNGS:,} rungs unfolded", moves)
        report(f"Opening a {DIFF_LINES:,}-line diff", f"{app.press('5', 'case_1'):.0f} ms", "")
        app.drain(1)
        time_keys(app, f"a {DIFF_LINES:,}-line diff", [*moves, ("v", "")])
        report("Memory after all of those", f"{app.resident_mb():.0f} MB", "")
