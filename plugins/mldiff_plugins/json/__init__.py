"""The JSON format: the whole report, for programs and for rendering later."""

from typing import TextIO

from mldiff import Format, Plugin, Report, hookimpl


@hookimpl
def mldiff_describe() -> Plugin:
    summary = "The whole report, for programs and for 'mldiff render'"
    return Plugin(formats=[Format("json", ".json", summary, saved_whole=True)])


@hookimpl
def mldiff_render(report: Report, stream: TextIO, limit: int | None) -> None:
    from mldiff_plugins.json.writer import write_report

    write_report(report, stream, limit)
