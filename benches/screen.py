"""The full-screen app: its first frame and idle cost beside Codex, and key to redraw under load."""

import itertools
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from harness import Command, Timing, World, find_peer, report
from terminal import Terminal
from wake import cpu_seconds

STARTS = 15
IDLE_SECONDS = 10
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


def beside_codex(world: World, codex: str) -> None:
    world.configure_codex(8099)
    contenders: list[tuple[Command, str]] = [([world.binary], "Lanes"), ([codex], "Ask Codex to do anything")]

    def first_frame(command: Command, text: str) -> float:
        with Terminal(command, world.env) as app:
            app.wait_for(text, to_the_end=False)
            return (time.perf_counter() - app.started) * 1000

    def idle(command: Command, text: str) -> tuple[float, float, int]:
        with Terminal(command, world.env) as app:
            app.wait_for(text, to_the_end=False)
            app.drain(5)
            before = cpu_seconds(app.pid)
            written = app.drain(IDLE_SECONDS)
            return app.resident_mb(), (cpu_seconds(app.pid) - before) / IDLE_SECONDS, written

    rounds = [[first_frame(*contender) for contender in contenders] for _ in range(STARTS + 1)]
    ours, peer = (Timing(list(column)) for column in zip(*rounds[1:], strict=True))
    report("First frame", ours, f"Codex {peer}", ours.median / peer.median, 0.1)
    (our_mb, our_cpu, written), (its_mb, its_cpu, _) = (idle(*contender) for contender in contenders)
    report("Idle memory", f"{our_mb:.0f} MB", f"Codex {its_mb:.0f} MB", our_mb / its_mb, 0.15)
    report("Idle CPU", f"{our_cpu:.3%}, and {written} bytes drawn", f"Codex {its_cpu:.3%}", our_cpu / its_cpu, 1)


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


def while_agents_stream(world: World) -> None:
    post(world, 2000)
    command = [sys.executable, str(Path(__file__).with_name("streaming_model.py"))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as model:
        env = {**world.env, "OPENAI_BASE_URL": f"http://127.0.0.1:{next(model.stdout or iter(())).strip()}/v1"}
        try:
            with Terminal([world.binary, "work", "--provider=openai", f"--jobs={AGENTS}"], env) as app:
                app.wait_for("submitted")
                app.drain(10)
                time_keys(app, f"while {AGENTS} agents stream", [("2", "anes"), ("1", "obs")])
                sizes = []
                for _ in range(4):
                    app.drain(LONG_RUN_SECONDS)
                    sizes.append(f"{app.resident_mb():.0f}")
                done = len(world.zz("ask", "list", "--kind=changeset_review"))
                report(f"Its memory each {LONG_RUN_SECONDS} s, over {done} tasks", f"{', '.join(sizes)} MB", "")
        finally:
            model.kill()


def under_load(world: World) -> None:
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
    with Terminal([world.binary], world.env) as app:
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


def measure(world: World) -> None:
    if codex := find_peer("codex"):
        beside_codex(world, codex)
    under_load(world)
