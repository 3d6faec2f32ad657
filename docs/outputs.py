"""Write the output of each Python block into the manual, and save the figures that it draws.

    python docs/outputs.py [PAGE ...]

What a block prints goes in the text block after it. Its figures go, in order, to the files of the
images that follow.
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.pyplot as plt

from mixreg.exceptions import MixregWarning

ROOT = Path(__file__).parents[1]
PAGES = [
    own
    for own in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in own.read_text("utf-8")
]
_BLOCK = re.compile(
    r"```python\n((?:.*\n)*?)```\n(?:\n```text\n((?:.*\n)*?)```\n)?((?:\n!\[.*\n)*)"
)


class Block(NamedTuple):
    """One block of a page, once it has run."""

    match: re.Match
    shown: str
    printed: str
    images: list[str]
    figures: list[Any]


def _printed(code: str, names: dict[str, Any]) -> str:
    if "__main__" in code and "print(" in code:  # it starts processes, so it must be a script
        Path("page.py").write_text(code, "utf-8")
        return subprocess.run(
            [sys.executable, "page.py"], stdout=subprocess.PIPE, text=True, check=True
        ).stdout
    with contextlib.redirect_stdout(io.StringIO()) as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", MixregWarning)
        exec(code, names)
    return stream.getvalue()


def blocks(page: Path) -> Iterator[Block]:
    """Run the page from top to bottom, in a folder of its own."""
    names = {"__name__": "page"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for match in _BLOCK.finditer(page.read_text("utf-8")):
            plt.close("all")
            printed = "".join(
                f"{line.rstrip()}\n" for line in _printed(match[1], names).splitlines()
            )
            figures = list(map(plt.figure, plt.get_fignums()))
            yield Block(
                match, match[2] or "", printed, re.findall(r"\]\((.*)\)", match[3]), figures
            )


def rewrite(page: Path) -> None:
    text, pieces, done = page.read_text("utf-8"), [], 0
    for block in blocks(page):
        for image, figure in zip(block.images, block.figures, strict=True):
            figure.savefig(page.parent / image, dpi=100)
        output = f"\n```text\n{block.printed}```\n" * bool(block.printed)
        pieces += [text[done : block.match.end(1)], "```\n", output, block.match[3]]
        done = block.match.end()
    page.write_text("".join(pieces) + text[done:], "utf-8")


if __name__ == "__main__":
    plt.switch_backend("agg")
    for chosen in [Path(own).resolve() for own in sys.argv[1:]] or PAGES:
        rewrite(chosen)
