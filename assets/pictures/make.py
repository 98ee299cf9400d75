"""Runs `zz demo` in tmux, and saves each tab as an SVG picture."""

import argparse
import html
import itertools
import os
import re
import subprocess
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 17.5, 12
# The terminal's own colours: the background, the text, and the eight that the default theme names.
PALETTES = {
    "dark": [
        "#16191f",
        "#d5d9e0",
        "#16191f",
        "#f2777a",
        "#8fd19e",
        "#f0c674",
        "#7db4f5",
        "#cf9df2",
        "#6cd3de",
        "#d5d9e0",
    ],
    "light": [
        "#ffffff",
        "#24292f",
        "#24292f",
        "#c4202e",
        "#15753a",
        "#8c5d00",
        "#0b5fcc",
        "#8040d0",
        "#0a7486",
        "#6e7781",
    ],
}
SWITCHES = {1: "bold", 2: "dim", 3: "italic", 7: "reversed"}


@dataclass(frozen=True)
class Pen:
    ink: str = ""
    paper: str = ""
    switches: frozenset[str] = frozenset()

    def after(self, codes: Iterator[int], palette: list[str]) -> "Pen":
        pen = self
        for code in codes:
            if code == 0:
                pen = Pen()
            elif code in SWITCHES:
                pen = replace(pen, switches=pen.switches | {SWITCHES[code]})
            elif 30 <= code <= 49:
                numbered = code % 10 == 8 and next(codes) == 5
                if code % 10 == 8 and not numbered:
                    colour = "#" + bytes(itertools.islice(codes, 3)).hex()
                else:
                    colour = "" if code % 10 == 9 else palette[2 + (next(codes) if numbered else code % 10) % 8]
                pen = replace(pen, ink=colour) if code < 40 else replace(pen, paper=colour)
        return pen


def as_svg(screen: str, columns: int, palette: list[str]) -> str:
    """`screen` is text with the escape sequences that tmux gives for colours."""
    papers, texts, pen = [], [], Pen()
    lines = screen.splitlines()
    for row, line in enumerate(lines):
        column, y = 0, MARGIN + row * CELL_HEIGHT
        for codes, run in re.findall(r"\x1b\[([\d;]*)m|([^\x1b]+)", line):
            if not run:
                pen = pen.after((int(code or 0) for code in codes.split(";")), palette)
                continue
            ink, paper = pen.ink or palette[1], pen.paper or palette[0]
            ink, paper = (paper, ink) if "reversed" in pen.switches else (ink, paper)
            widths = (2 if unicodedata.east_asian_width(character) == "W" else 1 for character in run)
            edges = [MARGIN + cell * CELL_WIDTH for cell in itertools.accumulate(widths, initial=column)]
            column = (edges[-1] - MARGIN) // CELL_WIDTH
            if paper != palette[0]:
                size = f'width="{edges[-1] - edges[0]}" height="{CELL_HEIGHT}"'
                papers.append(f'<rect x="{edges[0]}" y="{y}" {size} fill="{paper}"/>')
            if marks := [(x, character) for x, character in zip(edges, run, strict=False) if character != " "]:
                places, text = " ".join(str(x) for x, _ in marks), "".join(character for _, character in marks)
                look = f'fill="{ink}" class="{" ".join(sorted(pen.switches))}"'
                texts.append(f'<text x="{places}" y="{y + 13.5}" {look}>{html.escape(text)}</text>')
    size = f'viewBox="0 0 {columns * CELL_WIDTH + 2 * MARGIN} {len(lines) * CELL_HEIGHT + 2 * MARGIN}"'
    style = (
        "text{font:15px 'DejaVu Sans Mono',Menlo,Consolas,monospace;font-variant-ligatures:none}"
        "rect+rect{shape-rendering:crispEdges}.bold{font-weight:bold}.dim{opacity:.58}.italic{font-style:italic}"
    )
    ground = f'<rect width="100%" height="100%" rx="8" fill="{palette[0]}"/>'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}><style>{style}</style>'
    return "\n".join([head, ground, *papers, *texts, "</svg>\n"])


class Tmux:
    def __init__(self, folder: Path) -> None:
        self.command = ["tmux", "-u", "-f", os.devnull, "-S", str(folder / "socket")]

    def run(self, *args: str) -> str:
        return subprocess.check_output([*self.command, *args], text=True)

    def wait_for(self, text: str) -> None:
        deadline = time.monotonic() + 60
        while text not in self.run("capture-pane", "-p"):
            if time.monotonic() > deadline:
                raise SystemExit(f"`{text}` never appeared:\n{self.run('capture-pane', '-p')}")
            time.sleep(0.05)


# Each picture's name, the keys that lead to it, and the text that shows that it is ready.
SCENES = [
    ("activity", "1", "●2"),
    ("lanes", "2", "●3"),
    ("review", "5", "passed in"),
    ("split", "v", "passed in"),
    ("ladder", "3 j Space j Space j", "code"),
    ("protocol", "4", "ANSWER"),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--zz", type=Path, default=Path(__file__).parents[2] / "target/release/zz")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent)
    parser.add_argument("--only", action="append", choices=[name for name, _, _ in SCENES])
    parser.add_argument("--terminal", choices=PALETTES, default="dark")
    parser.add_argument("--theme", default="default")
    parser.add_argument("--size", type=int, nargs=2, default=[132, 38], metavar=("COLUMNS", "ROWS"))
    args = parser.parse_args()
    palette, (columns, rows) = PALETTES[args.terminal], args.size
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(f'{{"theme": "{args.theme}", "agent": "you@example.com"}}')
        tmux = Tmux(Path(folder))
        colours = ["set", "-g", "window-style", f"bg={palette[0]}", ";", "set", "-g", "status", "off", ";"]
        demo = ["env", "-u", "NO_COLOR", "COLORTERM=truecolor", f"ZZ_HOME={folder}", str(args.zz.resolve()), "demo"]
        tmux.run("start", ";", *colours, "new", "-d", "-x", str(columns), "-y", str(rows), *demo)
        try:
            tmux.wait_for("LANE")
            for name, keys, sign in SCENES:
                for key in keys.split():
                    tmux.run("send-keys", key)
                    time.sleep(0.2)
                tmux.wait_for(sign)
                time.sleep(0.3)
                if name in (args.only or [name]):
                    picture = as_svg(tmux.run("capture-pane", "-p", "-e", "-N"), columns, palette)
                    (args.out / f"{name}.svg").write_text(picture)
        finally:
            tmux.run("kill-server")


if __name__ == "__main__":
    main()
