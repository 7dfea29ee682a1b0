"""The Markdown format: a short report for a pull-request comment or a CI summary."""

from typing import TextIO

from mldiff import Format, Plugin, Report, hookimpl


@hookimpl
def mldiff_describe() -> Plugin:
    summary = "A short report for pull-request comments and CI summaries"
    return Plugin(formats=[Format("markdown", (".md", ".markdown"), summary)])


@hookimpl
def mldiff_render(report: Report, stream: TextIO, limit: int | None) -> None:
    from mldiff_plugins.markdown.comment import comment_blocks

    for index, block in enumerate(comment_blocks(report, limit)):
        stream.write(f"\n{block}\n" if index else f"{block}\n")
