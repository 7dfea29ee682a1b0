"""Finding the manual's pages, and the runnable blocks in them."""

import re

import attrs

from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@attrs.frozen
class Command:
    line: str
    expected: str

    @property
    def status(self):
        match = re.search(r"# exits (\d+)", self.line)
        return int(match[1]) if match else 0

    def matches(self, output):
        """Spacing may differ, and a line of `...` stands for any lines. With nothing shown, all is well."""
        lines = [
            r"(?:.*\n)*?" if line == "..." else re.escape(line) + r"\n" for line in _squeezed(self.expected)
        ]
        return not lines or bool(re.fullmatch("".join(lines), "".join(f"{x}\n" for x in _squeezed(output))))


def blocks(page):
    """The language and text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(block):
    for entry in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        line, expected = re.split(r"(?<!\\)\n", entry, maxsplit=1)
        yield Command(line, expected)


def _squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
