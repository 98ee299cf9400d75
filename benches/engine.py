"""`zz run`, snapshots and `zz context`, beside Codex and SalmonLoop."""

import shutil
from collections.abc import Callable

from harness import Command, World, compare, find_peer, report
from instant_model import LINE, VERIFY, InstantModel

RUNS = 15
TASK = "Append one line to README.md, then verify."


def edits(world: World, codex: str | None, s8p: str | None) -> None:
    readme = world.clone / "README.md"
    model, original = InstantModel(readme), readme.read_text()
    world.configure_codex(model.port)
    address = f"http://127.0.0.1:{model.port}/v1"
    world.env |= {"SALMONLOOP_BASE_URL": address, "SALMONLOOP_API_KEY": "none", "SALMONLOOP_MODEL": "mock"}
    readme.write_text(original + LINE)

    def afresh(*command: str) -> Callable[[int], Command]:
        def reset(_: int) -> Command:
            assert LINE in readme.read_text(), "the last agent made no edit"
            readme.write_text(original)
            model.bytes_heard = 0
            return command

        return reset

    def kilobytes(contender: Callable[[int], Command]) -> float:
        world.run_quietly(contender(0))
        return model.bytes_heard / 1000

    options = ["run", "--instruction", TASK, "--verify", VERIFY, "--output-format", "json"]
    ours = afresh(world.binary, *options)
    if codex:
        homes = iter(range(RUNS + 1))

        def first_time(run: int) -> Command:
            return [shutil.which("env") or "env", f"ZZ_HOME={world.folder}/new{next(homes)}", *ours(run)]

        in_a_copy = afresh(world.binary, *options, "-cs", "worktree", "--worktree-prepare", "")
        *timings, peer = world.side_by_side(RUNS, ours, first_time, in_a_copy, afresh(codex, "exec", "--json", TASK))
        for how, timing in zip(["", ", unlinked and for the first time", ", `-cs worktree`"], timings, strict=True):
            compare(f"One edit and verify{how}", timing, "Codex", peer, 0.25)
    if s8p:
        for how in ["", ", without AGENTS.md"]:
            sent, peer_sent = kilobytes(ours), kilobytes(afresh(s8p, *options))
            report(f"Sent for it{how}", f"{sent:.1f} KB", f"s8p {peer_sent:.1f} KB", sent / peer_sent, 0.5)
            world.git("rm", "--quiet", "--ignore-unmatch", "AGENTS.md")
            world.git("commit", "--quiet", "--allow-empty", "--message=Remove the guide")


def commands(world: World, s8p: str) -> None:
    def beside(work: str, target: float, ours: list[str], theirs: list[str]) -> None:
        timings = world.side_by_side(RUNS, lambda _: [world.binary, *ours], lambda _: [s8p, *theirs])
        compare(work, timings[0], "s8p", timings[1], target)

    (world.clone / "notes.txt").write_text("Untracked.\n")
    beside("Create a snapshot", 0.05, ["snap", "create"], ["snap", "create"])
    beside("List them", 0.05, ["snap", "ls"], ["snap", "ls"])
    theirs = world.git("for-each-ref", "--count=1", "--format=%(objectname)", "refs/s8p").strip()
    ours = world.zz("snap", "create")["hash"]
    (world.clone / "notes.txt").write_text("Changed.\n")
    beside("Compare one with the files", 0.05, ["snap", "diff", ours], ["snap", "diff", theirs])
    beside("`context`", 0.1, ["context", "-i", TASK], ["context", "-i", TASK])


def measure(world: World) -> None:
    codex, s8p = find_peer("codex"), find_peer("s8p")
    if s8p:
        commands(world, s8p)
    edits(world, codex, s8p)
