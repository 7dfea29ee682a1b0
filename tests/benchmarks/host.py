"""Start-up, JSON, saved reports and folders."""

import shutil

from tests.support.samples import write_model

BARE_START = "import attrs, click, pluggy, importlib.metadata as m; m.entry_points(group='mldiff')"

# Rows as the token aligner makes them: a region with one token on one side and two on the other.
ROWS = """
import itertools, os, mldiff, msgspec
from mldiff import Change, Piece
count = {count}
def build(start, stop):
    return (
        Change(
            "changed", "split", f"document 0, bytes {{n}}-{{n + 5}}",
            (Piece(" 2024", "48609", "changed", (n, n + 5)),),
            (Piece(" 20", "1160", "changed", (n, n + 3)), Piece("24", "1731", "changed", (n + 3, n + 5))),
            None, {{"document": 0, "start": n, "end": n + 5, "ids_a": [48609], "ids_b": [1160, 1731]}},
        )
        for n in range(start, stop)
    )
section = mldiff.Section("regions", "Regions", mldiff.LazyChanges(count, build))
report = mldiff.Report(aligner="rows", headline="Rows.", sections=[section])
report.render("json", limit=1)
"""

PLAIN = ROWS + "plain = msgspec.json.decode(msgspec.json.encode(list(build(0, 10_000))))"
ENCODE_PLAIN = "for _ in range(count // 10_000): msgspec.json.encode(plain)"


def run(bench):
    for label, job in {
        "mldiff --help": bench.mldiff("--help"),
        "mldiff plugins": bench.mldiff("plugins"),
        "import mldiff": bench.python("import mldiff"),
    }.items():
        bench.row(f"`{label}`", job, floor=bench.python(BARE_START), floor_ratio=1.5, runs=20)
    bench.row("`mldiff demo`", bench.mldiff("demo"))
    time_json(bench)
    time_folders(bench)


def time_json(bench):
    written = read = None
    for count in (100_000, 1_000_000):
        rows = ROWS.format(count=count)
        written = bench.row(
            f"Write {count:,} changes as JSON, library",
            bench.python(rows, timed="report.save(os.devnull, 'json')"),
            floor=bench.python(PLAIN.format(count=count), timed=ENCODE_PLAIN),
            floor_ratio=10,
            tenfold_of=written,
        )
        label = f"`mldiff render` of {count:,} saved changes"
        if bench.wanted(label):
            bench.prepare(bench.python(rows + "report.save('saved.json')"))
            floor = bench.python("open('saved.json', 'rb').read()")
            read = bench.row(label, bench.mldiff("render", "saved.json"), floor=floor, tenfold_of=read)


def time_folders(bench):
    measured = None
    for count in (100, 1000):
        old, new = bench.folder / f"old{count}", bench.folder / f"new{count}"
        for number in range(count):
            write_model(old / f"{number}.onnx")
        shutil.copytree(old, new)
        for number in range(0, count, 10):
            write_model(new / f"{number}.onnx", alpha=0.5)
        label = f"Two folders of {count:,} small models, a tenth changed"
        measured = bench.row(label, bench.mldiff(old, new), tenfold_of=measured)
