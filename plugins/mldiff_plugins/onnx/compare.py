"""Comparing two models, from their graphs to the findings."""

import contextlib
import gc
from collections.abc import Iterator, Sequence

from mldiff import Change, Context, Findings, Problem, Section, Table
from mldiff.toolkit.numbers import count
from mldiff_plugins.onnx.explain.cosmetics import cosmetic_rows
from mldiff_plugins.onnx.explain.interface import interface_rows
from mldiff_plugins.onnx.explain.settings import setting_rows
from mldiff_plugins.onnx.options import Options
from mldiff_plugins.onnx.storage.model import Model
from mldiff_plugins.onnx.structure.indexing import index_models
from mldiff_plugins.onnx.structure.matching import Matching

_UNDECIDED = Problem("the graphs are so symmetric that the search for a proof of sameness was given up")
_NOUNS = {
    "interface": "interface change",
    "rewrites": "rewrite",
    "nodes": "node change",
    "weights": "changed weight",
    "model": "changed setting",
}


def compare_models(a: Model, b: Model, options: Options, context: Context) -> Findings:
    with _without_collection():
        matching = Matching(*index_models(a, b))
        findings = _findings(matching, options.strict)
        if not options.run:
            del matching  # Before the collector wakes up to it.
            return findings
    from mldiff_plugins.onnx.run import judge_behaviour

    return judge_behaviour(findings, a, b, matching, options, context)


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The index is a list for each node and no garbage, and the collector would scan it again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _findings(matching: Matching, strict: bool) -> Findings:
    cosmetics, names = cosmetic_rows(matching), []
    if _refers_to_inner_names(matching.a.model) or _refers_to_inner_names(matching.b.model):
        names = [row for row in cosmetics if row.kind == "name"]
        cosmetics = [row for row in cosmetics if row.kind != "name"]
    rewrites, nodes, weights, tables = _graph_changes(matching)
    differences = _differences(matching, rewrites, nodes, weights, names)
    if any(section.total for section in differences):
        # That the files are not written alike is then no news.
        cosmetics = [row for row in cosmetics if row.kind != "encoding"]
    cosmetic = Section("cosmetic", "Cosmetic", cosmetics, decides=strict)
    counts = Section("counts", "Counts", decides=False, figures=tables)
    metrics = {
        "nodes_a": matching.a.node_count,
        "nodes_b": matching.b.node_count,
        "nodes_matched": matching.matched_node_count(),
    }
    problems = [_UNDECIDED] if matching.proved is None else []
    headline = _headline(metrics["nodes_a"], metrics["nodes_b"], differences, cosmetic)
    return Findings(headline, metrics, [*differences, counts, cosmetic], problems)


def _refers_to_inner_names(model: Model) -> bool:
    """Training graphs and sharding do, so there a name carries meaning."""
    return bool(model.proto.training_info or model.proto.configuration)


def _graph_changes(matching: Matching) -> tuple[list[Change], list[Change], Section, list[Table]]:
    """Graphs that are the same need none of these modules, which take longer to import than to run."""
    if matching.proved:
        return [], [], Section("weights", "Weights"), []
    from mldiff_plugins.onnx.explain.constants import weight_section
    from mldiff_plugins.onnx.explain.nodes import node_rows
    from mldiff_plugins.onnx.explain.rewrites import rewrite_rows
    from mldiff_plugins.onnx.explain.tables import count_tables

    return rewrite_rows(matching), node_rows(matching), weight_section(matching), count_tables(matching)


def _differences(
    matching: Matching, rewrites: list[Change], nodes: list[Change], weights: Section, names: list[Change]
) -> list[Section]:
    interface, settings = interface_rows(matching), setting_rows(matching.a, matching.b)
    opsets = [row for row in settings if row.kind == "opset"]
    # The verdict is the proof's, whether or not the rows account for it.
    if matching.proved is False and not any([interface, rewrites, nodes, weights.total, opsets]):
        note = "The graphs differ in a way that mldiff does not itemise."
        data = {"node_a": None, "node_b": None, "attribute": None, "count": 1}
        nodes = [Change("changed", "node", "graph", note=note, data=data)]
    return [
        Section("interface", "Inputs and outputs", interface),
        Section("rewrites", "Rewrites", rewrites),
        Section("nodes", "Nodes", nodes),
        weights,
        Section("model", "Model settings", settings + names),
    ]


def _headline(nodes_a: int, nodes_b: int, differences: Sequence[Section], cosmetic: Section) -> str:
    found = [_counted(section) for section in differences if section.total]
    nodes = count(nodes_a, "node") + (f" became {nodes_b:,}" if nodes_a != nodes_b else "")
    if found:
        listed = " and ".join(filter(None, [", ".join(found[:-1]), found[-1]]))
        return f"{nodes}, with {listed}."
    if cosmetic.total:
        return f"Every node, edge and weight agrees ({nodes}), and only cosmetic details differ."
    return f"Every node, edge and weight agrees ({nodes})."


def _counted(section: Section) -> str:
    number = sum(row.data.get("count", 1) for row in section.changes)
    has_kinds = section.id in ("rewrites", "nodes") and 1 < section.total < number
    return count(number, _NOUNS[section.id]) + (f" of {section.total:,} kinds" if has_kinds else "")
