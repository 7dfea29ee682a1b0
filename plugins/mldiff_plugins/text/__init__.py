"""The text format: a report for the terminal, on one screen unless more is asked for."""

from typing import Literal, TextIO

import attrs

from mldiff import Format, Plugin, Report, hookimpl, option


@attrs.frozen
class TextOptions:
    width: int | None = option(
        None, "Columns to fill. By default the terminal's, or 100.", metavar="N", minimum=40
    )
    color: Literal["auto", "always", "never"] = option(
        "auto", "By default only on a terminal, and not under NO_COLOR."
    )


@hookimpl
def mldiff_describe() -> Plugin:
    summary = "For the terminal: one screen, most important first"
    return Plugin(formats=[Format("text", ".txt", summary, TextOptions, terminal=True)])


@hookimpl
def mldiff_render(report: Report, stream: TextIO, limit: int | None, options: TextOptions) -> None:
    from mldiff_plugins.text.page import report_lines
    from mldiff_plugins.text.terminal import Terminal

    terminal = Terminal(stream, options.width, options.color)
    for line in report_lines(report, limit, terminal):
        stream.write(line + "\n")
