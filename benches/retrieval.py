"""How often a search for a commit's message, at its parent, puts a file that it changed in the top ten."""

import math
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

from harness import World, report

TASKS = 200
TOP = 10
MAX_KEYWORDS = 40
TRAILER = re.compile(r"^[\w-]+-(by|id): .*$", re.IGNORECASE | re.MULTILINE)


@dataclass
class Task:
    parent: str
    text: str
    files: set[str]


def tasks(world: World) -> list[Task]:
    """The newest commits that are no merge and change a file that their parent has, oldest first."""
    options = ["--no-merges", "--no-renames", "--diff-filter=MD", "--name-only", "--format=%x00%P%x00%B%x00"]
    fields = world.git("-c", "core.quotePath=false", "log", f"--max-count={TASKS}", *options).split("\0")[1:]
    found = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
    return [Task(parent, TRAILER.sub("", text).strip(), set(files.split("\n"))) for parent, text, files in found][::-1]


def by_grep(world: World, task: Task) -> tuple[list[str], list[str]]:
    """Files ranked by how many of the task's words they have, and the same with rare words counting for more."""
    keywords = list(dict.fromkeys(re.findall(r"[a-z_]\w{2,}", task.text.lower())))[:MAX_KEYWORDS]
    total = world.git("ls-files", "-z").count("\0")
    plain: Counter[str] = Counter()
    weighed: dict[str, float] = {}
    for word in keywords:
        command = ["git", "grep", "-Iilz", "--fixed-strings", "-e", word]
        paths = subprocess.run(command, env=world.env, capture_output=True, text=True, check=False).stdout.split("\0")
        plain.update(paths[:-1])
        for path in paths[:-1]:
            weighed[path] = weighed.get(path, 0) + math.log(total / len(paths[:-1]))
    return [path for path, _ in plain.most_common(TOP)], sorted(weighed, key=lambda path: -weighed[path])[:TOP]


def measure(world: World) -> None:
    chosen = tasks(world)
    misses = [0, 0, 0]
    for task in chosen:
        world.git("reset", "--quiet", "--hard", task.parent)
        hits = world.zz("ladder", "search", f"--limit={TOP}", "--kind=repo,directory,file", "--", task.text)
        for at, found in enumerate(([hit["path"] for hit in hits], *by_grep(world, task))):
            misses[at] += task.files.isdisjoint(found)
    ours, plain, weighed = misses
    work = f"Misses in {len(chosen)} tasks"
    report(work, ours, f"keyword grep {plain}", ours / max(plain, 1), 0.5)
    report(work, ours, f"keyword grep, weighed by rarity {weighed}", ours / max(weighed, 1), 0.5)
