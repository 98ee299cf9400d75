"""Chat: its first frame and idle cost beside Codex, and key to redraw under load."""

import time

from harness import Command, Timing, World, find_peer, report
from screen import PAGE_DOWN, PAGE_UP, streaming_model, time_keys
from terminal import Terminal
from wake import cpu_seconds

STARTS = 15
IDLE_SECONDS = 10
MESSAGES, FILES = 5_000, 100_000
BACKSPACE, CLEAR = "\x7f", "\x15"
# No reply has these letters.
TYPING = [("ж", "ж"), ("я", "я")]


def beside_codex(world: World, codex: str) -> None:
    world.configure_codex(8099)
    contenders: list[tuple[Command, str]] = [([world.binary], "Write here"), ([codex], "Ask Codex to do anything")]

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


def with_a_long_transcript(world: World, env: dict[str, str]) -> None:
    with Terminal([world.binary], env) as app:
        app.wait_for("Write here")
        app.press("Write 1 pages\r", "input.depth")
        app.drain(1)
    saved = next(world.folder.glob("zz/state/conversations/*/*.jsonl"))
    header, turn = saved.read_text().lstrip().split("\n", 1)
    saved.write_text(f"{header}\n{turn * (MESSAGES // 2)}")
    with Terminal([world.binary, "--continue"], env) as app:
        app.wait_for("input.depth")
        report(f"Opening {MESSAGES:,} messages", f"{(time.perf_counter() - app.started) * 1000:.0f} ms", "")
        app.drain(1)
        time_keys(app, f"typing under {MESSAGES:,} messages", TYPING)
        time_keys(app, "paging through them", [(PAGE_UP, ""), (PAGE_UP, ""), (PAGE_DOWN, "")])
        app.press(f"{CLEAR}/new\r", "This is conversation")
        app.drain(0.1)
        app.press("Write 100 pages\r", "nested")
        app.drain(5)
        time_keys(app, "while a reply streams", TYPING)


def among_many_files(world: World, env: dict[str, str]) -> None:
    for number in range(FILES):
        path = world.clone / f"many/part{number // 100}/module{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (world.clone / "many/ЩЫЮЯ").touch()
    world.git("add", "many")
    with Terminal([world.binary], env) as app:
        app.drain(1)
        report(f"The first `@` among {FILES:,} files", f"{app.press(f'{CLEAR}@module9', 'many/'):.0f} ms", "")
        app.press(f"{CLEAR}@m")
        app.drain(3)
        letters = [(letter, "") for letter in "od123"]
        time_keys(app, "while `@` matches among them", [*letters, *[(BACKSPACE, "")] * len(letters)])
        app.drain(1)
        report("A later match", f"{app.press('ЩЮ', 'ЮЯ'):.0f} ms", "")


def measure(world: World) -> None:
    if codex := find_peer("codex"):
        beside_codex(world, codex)
    with streaming_model(world) as env:
        with_a_long_transcript(world, env)
        among_many_files(world, env)
