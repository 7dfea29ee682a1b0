"""The HTML format: one page that works offline, to read, search and share."""

from typing import TextIO

import attrs

from mldiff import Format, Plugin, Report, hookimpl, option


@attrs.frozen
class HtmlOptions:
    embedded: bool = option(False, "Write a frame to put inside another page, such as a notebook.", cli=False)


@hookimpl
def mldiff_describe() -> Plugin:
    summary = "One page that works offline, with search, charts and diagrams"
    return Plugin(formats=[Format("html", (".html", ".htm"), summary, HtmlOptions)])


@hookimpl
def mldiff_render(report: Report, stream: TextIO, limit: int | None, options: HtmlOptions) -> None:
    from mldiff_plugins.html.page import frame_parts, page_parts

    # The page says that it is UTF-8, which holds in a stream of another encoding only if it is ASCII.
    charset = "utf-8" if "utf" in (getattr(stream, "encoding", None) or "utf").lower() else "ascii"
    for part in frame_parts(report, limit) if options.embedded else page_parts(report, limit):
        stream.write(part.encode(charset, "xmlcharrefreplace").decode(charset))
