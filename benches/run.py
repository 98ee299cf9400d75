"""Times zz beside its peers on a clone of REPO, and prints a Markdown table."""

import argparse
import os
import tempfile
from pathlib import Path

import asks
import bridges
import chat
import commands
import engine
import fleet
import retrieval
import screen
import standing
import startup
import steering
import wake
from harness import World

import hub
import ladder

BENCHES = {
    bench.__name__: bench.measure for bench in (startup, asks, wake, ladder, retrieval, engine, screen, chat, fleet)
}
BENCHES["standing"] = standing.measure
BENCHES["bridges"] = bridges.measure
BENCHES["steering"] = steering.measure
BENCHES["commands"] = commands.measure
BENCHES["hub"] = hub.measure
BENCHES["workers"] = hub.idle_workers
BENCHES["landing"] = fleet.landing
BENCHES["streaming"] = screen.while_agents_stream


def drop_from_cache(binary: Path) -> None:
    """A file that has just been written is cached in other pieces than one that was read, and maps more of itself."""
    with binary.open("rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path, metavar="REPO")
    parser.add_argument("--zz", type=Path, default=Path(__file__).parent.parent / "target/release/zz")
    parser.add_argument("--only", choices=BENCHES, action="append")
    args = parser.parse_args()
    zz, repo = args.zz.resolve(strict=True), args.repo.resolve(strict=True)
    drop_from_cache(zz)
    print("| Work | zz: median (p10–p90) | Peer | Ratio |\n| --- | --- | --- | --- |")
    for name in args.only or BENCHES:
        with tempfile.TemporaryDirectory(prefix="zz-bench-") as folder:
            BENCHES[name](World(zz, repo, Path(folder)))


if __name__ == "__main__":
    main()
