"""Each command and each tab, here and through a hub, with four Asks for each file of the repo. They have no peer."""

import time
from collections.abc import Callable

from harness import Timing, World, report
from terminal import Terminal

from hub import hub

RUNS = 7
TABS = {"explore": ("1", "Recent"), "ladder": ("3", "README"), "protocol": ("4", "Protocol"), "review": ("5", "+new")}


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def one_task(world: World, name: str) -> dict[str, float]:
    """The commands that change something, in an order in which each can."""
    times: dict[str, float] = {}

    def run(label: str, *args: str) -> None:
        times[label] = world.time([world.binary, *args])

    task = world.zz("repo", "ask", f"Add {name}", "--priority=9")["id"]
    run("ask set", "ask", "set", task, "--priority=10")
    run("ask claim", "ask", "claim", task)
    lane = world.zz("ask", "show", task)["work_lane"]
    (world.clone / name).write_text("new\n")
    world.git("add", name)
    submitted: dict[str, str] = {}
    times["repo submit"] = timed(lambda: submitted.update(world.zz("repo", "submit", lane, task)))
    world.git("rm", "--quiet", "--force", name)
    for order in ("hold", "resume"):
        run(order, order, lane)
    run("drop", "drop", lane, "--yes")
    run("veto", "veto", lane)
    task = world.zz("repo", "ask", f"Land {name}", "--priority=9")["id"]
    lane = world.zz("ask", "claim", task)["lane"]
    (world.clone / name).write_text("new\n")
    world.git("add", name)
    review = world.zz("repo", "submit", lane, task)["review"]
    world.git("rm", "--quiet", "--force", name)
    run("ask answer --grant", "ask", "answer", review, "--grant")
    run("roll", "roll", lane, "--yes")
    run("repo ask", "repo", "ask", "One more")
    run("insight --norm", "insight", "--norm", name)
    return times


def time_all(world: World, place: str, task: str) -> dict[str, str]:
    reads = [
        *["repo list", "repo policy show", "ask list --limit=50", "ask list", f"ask show {task}", "lane list"],
        *["lane log", "ps", "stats", "insight list", "ladder search parser", "ladder show _repo", "ladder dump"],
        *["ladder build --no-model", "context -i parser", "snap create", "snap ls", "gc"],
    ]
    shown = {}
    for line in reads:
        millis = [world.time([world.binary, *line.split()]) for _ in range(RUNS + 1)]
        shown[f"`{line.replace(task, '').strip()}`"] = f"{Timing(millis[1:]).median:.0f} ms"
    rounds = [one_task(world, f"{place}{number}.txt") for number in range(RUNS)]
    shown |= {f"`{label}`": f"{Timing([it[label] for it in rounds]).median:.0f} ms" for label in rounds[0]}
    waiting = world.zz("repo", "ask", "Wait for review", "--priority=9")["id"]
    (world.clone / place).write_text("new\n")
    world.git("add", place)
    world.zz("repo", "submit", world.zz("ask", "claim", waiting)["lane"], waiting)
    world.git("rm", "--quiet", "--force", place)
    with Terminal([world.binary, "top"], world.env) as app:
        app.wait_for("case-")
        shown["The lanes tab, from the start"] = f"{(time.perf_counter() - app.started) * 1000:.0f} ms"
        for tab, (key, text) in TABS.items():
            app.drain(1)
            shown[f"The {tab} tab"] = f"{app.press(key, text):.0f} ms"
    return shown


def measure(world: World) -> None:
    files = world.git("ls-files").count("\n")
    tasks = "".join(f"Handle case {number} in the parser\n" for number in range(min(4 * files, 100_000)))
    task = world.zz("repo", "ask", "--from-file", "-", stdin=tasks)[0]["id"]
    here = time_all(world, "here", task)
    with hub(world):
        there = time_all(world, "there", task)
    for work, local in here.items():
        report(f"{work}, with {files:,} files", local, f"through a hub {there[work]}")
