#!/usr/bin/env python3
"""Makes docs/images/replay.svg, the README's picture, from the real screen of `reach demo`. Needs tmux.

Usage: scripts/picture.py [PATH_TO_REACH]    (default: target/release/reach)
"""

import html
import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, ROWS = 124, 30
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, MARGIN = 8.4, 17, 14, 12
BACKGROUND, FOREGROUND = "#16181d", "#d7dae0"
PALETTE = ["#3b4048", "#f2727d", "#8fcf7a", "#e5c07b", "#61afef", "#cf8ae6", "#5cc5d1", "#d7dae0"]
FONTS = "ui-monospace, 'DejaVu Sans Mono', Menlo, Consolas, monospace"
# The first run on a machine fetches the engine.
PATIENCE_SECONDS = 600
# The SGR codes of the attributes, by the code that ends each.
BOLD, DIM, ITALIC, UNDERLINED, REVERSED = 1, 2, 3, 4, 7
ENDS = {22: {BOLD, DIM}, 23: {ITALIC}, 24: {UNDERLINED}, 27: {REVERSED}}


@dataclass(frozen=True)
class Style:
    colour: int | None = None
    attributes: frozenset[int] = frozenset()

    def after(self, parameters: str) -> "Style":
        """The style once an SGR sequence has been applied."""
        style = self
        codes = iter(int(code or 0) for code in parameters.split(";"))
        for code in codes:
            if code == 0:
                style = Style()
            elif code == 38:
                next(codes)
                style = replace(style, colour=next(codes) % 8)
            elif 30 <= code <= 39:
                style = replace(style, colour=None if code == 39 else code - 30)
            elif code in ENDS:
                style = replace(style, attributes=style.attributes - ENDS[code])
            else:
                style = replace(style, attributes=style.attributes | {code})
        return style


@dataclass(frozen=True)
class Cell:
    row: int
    column: int
    width: int
    text: str
    style: Style


def capture(reach: Path) -> str:
    """The demo's first screen with its colours, once the replay has loaded."""
    with tempfile.TemporaryDirectory() as folder:

        def tmux(*arguments: str) -> str:
            command = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/socket", *arguments]
            return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

        tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), "env", "-u", "NO_COLOR", str(reach), "demo")
        try:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not all(sign in tmux("capture-pane", "-p") for sign in ("Cause", "live", "quit")):
                if time.monotonic() > deadline:
                    sys.exit("the demo never showed a replay:\n" + tmux("capture-pane", "-p"))
                time.sleep(0.2)
            # Any key clears the demo's notice, which holds its address and key.
            tmux("send-keys", "r")
            while "http" in (screen := tmux("capture-pane", "-p", "-e", "-N")):
                time.sleep(0.2)
            return screen
        finally:
            tmux("send-keys", "q")


def cells(screen: str) -> Iterator[Cell]:
    style = Style()
    for row, line in enumerate(screen.splitlines()):
        column = 0
        for token in re.finditer(r"\x1b\[([0-9;]*)m|.", line):
            if token[1] is not None:
                style = style.after(token[1])
                continue
            width = 2 if unicodedata.east_asian_width(token[0]) in "WF" else 1
            yield Cell(row, column, width, token[0], style)
            column += width


def draw(run: list[Cell]) -> str:
    """Cells of one row and one style. Each letter is placed, so the grid holds in any font."""
    style, top = run[0].style, MARGIN + run[0].row * CELL_HEIGHT
    colour = FOREGROUND if style.colour is None else PALETTE[style.colour]
    shapes = ""
    if REVERSED in style.attributes:
        left, width = MARGIN + run[0].column * CELL_WIDTH, sum(cell.width for cell in run) * CELL_WIDTH
        shapes += f'<rect x="{left:.1f}" y="{top}" width="{width + 0.5:.1f}" height="{CELL_HEIGHT}" fill="{colour}"/>'
        colour = BACKGROUND
    looks = {
        BOLD: ' font-weight="bold"',
        DIM: ' opacity=".55"',
        ITALIC: ' font-style="italic"',
        UNDERLINED: ' text-decoration="underline"',
    }
    if letters := [cell for cell in run if cell.text != " "]:
        places = " ".join(f"{MARGIN + cell.column * CELL_WIDTH:.1f}" for cell in letters)
        look = "".join(looks.get(attribute, "") for attribute in sorted(style.attributes))
        text = html.escape("".join(cell.text for cell in letters))
        shapes += f'<text x="{places}" y="{top + FONT_SIZE - 1}" fill="{colour}"{look}>{text}</text>'
    return shapes


def svg(screen: str) -> str:
    width, height = round(COLUMNS * CELL_WIDTH) + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    runs = (draw(list(run)) for _, run in groupby(cells(screen), lambda cell: (cell.row, cell.style)))
    font = f'font-family="{FONTS}" font-size="{FONT_SIZE}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" {font}>',
        "<title>The debugger, open on the cause of a failed run</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{BACKGROUND}"/>',
        *filter(None, runs),
        "</svg>\n",
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    binary = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "target/release/reach"
    (ROOT / "docs/images/replay.svg").write_text(svg(capture(binary.resolve(strict=True))), encoding="utf-8")
