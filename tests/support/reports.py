"""Reports for testing renderers."""

from hypothesis import strategies as st

from mldiff import (
    Change,
    Chart,
    Diagram,
    Edge,
    Input,
    LazyChanges,
    Node,
    Piece,
    Problem,
    Report,
    Section,
    Series,
    Table,
)

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    "\"'><img src=x onerror=window.hacked=1></title></svg>",
    "\x1b[2J\x1b]0;title\x07\x9b31m\r\n\x00\u2028\udcff",
    "\u202eevil\u2066 שלום",
    "@octocat #12 GH-3 https://example.com www.example.com a@example.com :smile: $x$ deadbeef1",
    "``` ` *a* __b__ ~~c~~ [d](e) ![f](g) <b> &amp; \\ | {{ 7*7 }}\n# h\n---",
]

_ALPHABET = ' \n\t\r·↵│|<>U+0"a,(é\u0301\u200b\u200d\ufe0f\xa0\x1b日😀שл`'
texts = st.text(_ALPHABET, max_size=6)


def tokens(*pieces, context=1):
    """Consecutive tokens, of which the first and last `context` are context."""
    made, start = [], 0
    for index, text in enumerate(pieces):
        mark = "changed" if context <= index < len(pieces) - context else "context"
        end = start + len(text.encode(errors="replace"))
        made.append(Piece(text, str(100 + index), mark, (start, end)))
        start = end
    return made


def region(number=0):
    a, b = tokens("in", " 2024", " we"), tokens("in", " ", "20", "24", " we")
    return Change("changed", "split", f"document {number}", a, b)


def regions(total, built=None):
    """A lazy section, which adds the size of each batch that it builds to `built`."""

    def build(start, stop):
        if built is not None:
            built.append(stop - start)
        return map(region, range(start, stop))

    return Section("regions", "Regions", LazyChanges(total, build))


def report_of(*sections, **fields):
    return Report(**{"aligner": "test", "headline": "A headline.", "sections": sections, **fields})


def report_of_rows(*changes):
    return report_of(Section("rows", "Rows", changes))


def report_filled_with(text):
    """A report with `text` in every field that holds any."""
    figures = [
        Table(text, [text, "n"], [[text, 1], [text, text]]),
        Chart(text, text, text, [Series(text, [(0, 1), (1, 2)], [text, text])] * 2),
        Diagram(
            text, [Node(text, text, "changed", text), Node("end", text)], [Edge(text, "end", "added", text)]
        ),
    ]
    values = Change("changed", text, text, [Piece(text, text)], [Piece("b")], text, {}, text, figures)
    spans = Change("changed", text, text, [Piece(text, text, span=(0, 2))], tokens("a", text, "c"))
    sections = (
        Section(text, text, [values, spans], figures=figures, note=text),
        Section("empty", text, note=text),
    )
    return report_of(
        *sections,
        aligner=text,
        headline=text,
        inputs=[Input(text, text)] * 2,
        metrics={text: 1},
        problems=[Problem(text, partial=True)],
    )
