"""From starting the program to its end, for `--version`."""

from harness import World, find_peer, report


def measure(world: World) -> None:
    if codex := find_peer("codex"):
        ours, peer = world.side_by_side(100, lambda _: [world.binary, "--version"], lambda _: [codex, "--version"])
        report("Start", ours, f"Codex {peer}", ours.median / peer.median, 0.3)
