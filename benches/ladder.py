"""Building and searching the Ladder, beside aider's repo map and `git grep`."""

import os
import shutil
from pathlib import Path

from harness import Command, World, compare, find_peer, report

BUILDS = 5
SEARCHES = 30
WORDS = ["time", "config", "version"]
SCALE = 10

AIDER_MAP = """
import os, subprocess, types
from aider.io import InputOutput
from aider.repomap import RepoMap
paths = subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\\0")[:-1]
counter = types.SimpleNamespace(token_count=lambda text: len(text) // 4)
quiet = InputOutput(pretty=False, fancy_input=False)
mapper = RepoMap(map_tokens=1024, root=os.getcwd(), main_model=counter, io=quiet)
assert mapper.get_repo_map([], [os.path.abspath(path) for path in paths])
"""


def build(world: World) -> Command:
    return [world.binary, "ladder", "build", "--no-model"]


def cold_build(world: World) -> Command:
    """Removes the notes, their objects and the index first."""
    for ref in world.git("for-each-ref", "--format=%(refname)", "refs/notes/zz").split():
        world.git("update-ref", "-d", ref)
    for pack in world.packs() - world.own_packs:
        pack.unlink()
    shutil.rmtree(world.folder / "zz/cache", ignore_errors=True)
    return build(world)


def beside_aider(world: World, aider: str) -> None:
    warm_map = [str(Path(aider).with_name("python")), "-c", AIDER_MAP]

    def cold_map(_: int) -> Command:
        shutil.rmtree(world.clone / ".aider.tags.cache.v4", ignore_errors=True)
        return warm_map

    ours, peer = world.side_by_side(BUILDS, lambda _: cold_build(world), cold_map)
    compare("Build the Ladder, cold", ours, "aider", peer, 0.25)
    our_peak, its_peak = world.peak_mb(cold_build(world)), world.peak_mb(cold_map(0))
    report("Its peak memory", f"{our_peak:.0f} MB", f"aider {its_peak:.0f} MB", our_peak / its_peak, 0.5)
    ours, peer = world.side_by_side(BUILDS, lambda _: build(world), lambda _: warm_map)
    compare("Build the Ladder, warm", ours, "aider", peer, 0.1)


def after_a_commit(world: World) -> Command:
    with (world.clone / "README.md").open("a") as readme:
        readme.write("One more line.\n")
    world.git("commit", "--quiet", "--message=Add a line", "README.md")
    return [world.binary, "ladder", "show", "README.md"]


def reads(world: World, size: str) -> None:
    git = shutil.which("git") or "git"
    ours, peer = world.side_by_side(
        SEARCHES,
        lambda run: [world.binary, "ladder", "search", WORDS[run % len(WORDS)]],
        lambda run: [git, "grep", WORDS[run % len(WORDS)]],
    )
    compare(f"Search{size}", ours, "`git grep`", peer, 1)
    report(f"First read after a commit{size}", world.side_by_side(10, lambda _: after_a_commit(world))[0], "")


def multiply(world: World) -> None:
    """Commits copies of every file. Each has a line added, so that no two share a blob."""
    paths = [path for path in world.git("ls-files", "-z").split("\0") if os.path.isfile(path)]
    for copy in range(1, SCALE):
        for path in paths:
            target = world.clone / f"copy{copy}" / path
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(Path(path).read_bytes() + b"\n" * copy)
    earlier = world.packs()
    # The threshold has git pack them, as a clone would.
    world.git("-c", "core.bigFileThreshold=1", "add", "--force", *(f"copy{copy}" for copy in range(1, SCALE)))
    world.own_packs |= world.packs() - earlier
    world.git("commit", "--quiet", "--message=Multiply the files")


def measure(world: World) -> None:
    if aider := find_peer("aider"):
        beside_aider(world, aider)
    reads(world, "")
    before = world.git("rev-parse", "HEAD").strip()
    multiply(world)
    after = world.git("rev-parse", "HEAD").strip()

    def cold_at(commit: str) -> Command:
        world.git("update-ref", "HEAD", commit)
        return cold_build(world)

    small, large = world.side_by_side(BUILDS, lambda _: cold_at(before), lambda _: cold_at(after))
    compare(f"Build the Ladder, cold, with {SCALE}× the files", large, "the repo itself", small, SCALE)
    reads(world, f", with {SCALE}× the files")
