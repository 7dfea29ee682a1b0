"""Reading text files as a stream: gzip is opened, a leading BOM is removed, and line ends are kept."""

import codecs
import contextlib
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from mldiff import InputError, Source

MAX_LINE_CHARACTERS = 1 << 26
MAX_TEXT_CHARACTERS = 1 << 28
_BLOCK_BYTES = 1 << 18
_HEAD_BYTES = 1 << 13
_GZIP_MAGIC = b"\x1f\x8b"
_STRING_OR_NON_FINITE = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')
_JSON_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.", re.IGNORECASE)


class Stream:
    """A pipe, such as standard input, that the functions here can read once in place of a `Source`."""

    def __init__(self, name: str, file: IO[bytes], encoding: str = "utf-8") -> None:
        self.name = name
        self.encoding = encoding
        self.head = file.read(_HEAD_BYTES)
        self._rest = iter(lambda: file.read(_BLOCK_BYTES), b"")

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Blocks(itertools.chain([self.head], self._rest)))


class _Blocks(io.RawIOBase):
    """A file made of blocks of bytes."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = filter(None, blocks)
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        left = self._left or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(left))
        buffer[:size], self._left = left[:size], left[size:]
        return size


@contextlib.contextmanager
def open_bytes(source: Source | Stream) -> Iterator[IO[bytes] | gzip.GzipFile]:
    """The bytes of a file, decompressed if it is gzip. Read errors inside become `InputError`."""
    try:
        with _open_raw(source) as file:
            yield gzip.GzipFile(fileobj=file) if source.head.startswith(_GZIP_MAGIC) else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source.name}: the gzip data is damaged or cut short: {error}") from error
    except OSError as error:
        raise InputError.from_os_error(error, source.name) from error


def _open_raw(source: Source | Stream) -> IO[bytes]:
    if isinstance(source, Stream):
        return source.open()
    if source.path is None:
        raise InputError(f"{source.name}: no such file")
    return source.path.open("rb")


def open_utf8(source: Source | Stream) -> IO[bytes]:
    """The text of a file as UTF-8 bytes, whatever its encoding and compression."""
    return io.BufferedReader(_Blocks(block.encode() for block in text_blocks(source)))


def is_plain_utf8(source: Source) -> bool:
    """Whether the bytes on disk are the text itself, a BOM aside, so that parts can be read by offset."""
    return source.encoding == "utf-8" and not source.head.startswith(_GZIP_MAGIC)


def head_text(source: Source | Stream) -> str:
    """The start of a file as text, for `mldiff_claim`. It never raises, and is empty for other sources."""
    head = source.head
    if head.startswith(_GZIP_MAGIC):
        with contextlib.suppress(zlib.error):
            head = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(head, len(head) * 8)
    return head.decode(source.encoding, "ignore").removeprefix("\ufeff")


def text_blocks(source: Source | Stream) -> Iterator[str]:
    """The text of a file in blocks that may end anywhere."""
    decoder = codecs.getincrementaldecoder(source.encoding)()
    # The UTF-16 and UTF-32 codecs that name no byte order take the BOM off themselves.
    mark = "" if source.encoding in ("utf-8-sig", "utf-16", "utf-32") else "\ufeff"
    bytes_read = 0
    with open_bytes(source) as file:
        while True:
            data = file.read(_BLOCK_BYTES)
            bytes_read += len(data)
            try:
                text = decoder.decode(data, final=not data)
            except UnicodeError as error:
                raise not_text(source.name, source.encoding, _offset(error, bytes_read)) from error
            if not data:
                return
            yield text.removeprefix(mark)
            mark = ""


def read_text(source: Source | Stream) -> str:
    blocks, length = [], 0
    for block in text_blocks(source):
        blocks.append(block)
        if (length := length + len(block)) > MAX_TEXT_CHARACTERS:
            raise too_large(source.name)
    return "".join(blocks)


def read_lines(source: Source | Stream) -> Iterator[str]:
    """Each line with its line end. Only a line feed ends a line."""
    unfinished: list[str] = []
    unfinished_length = lines_read = 0
    for block in text_blocks(source):
        *finished, rest = block.split("\n")
        if unfinished_length + len(finished[0] if finished else rest) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{source.name}: line {lines_read + 1} passes the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        if finished:
            finished[0] = "".join([*unfinished, finished[0]])
            unfinished, unfinished_length = [], 0
            lines_read += len(finished)
            for line in finished:
                yield line + "\n"
        unfinished.append(rest)
        unfinished_length += len(rest)
    if unfinished_length:
        yield "".join(unfinished)


def json_lines(source: Source, record: Any = Any) -> Iterator[tuple[int, Any]]:
    """The number and value, as the msgspec type `record`, of each line of JSON Lines that is not blank."""
    decode = json_decoder(record)
    for number, line in enumerate(read_lines(source), 1):
        if line.isspace():
            continue
        try:
            value = decode(line)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source.name}: line {number}: {json_fault(line, error)}") from error
        yield number, value


def json_decoder(record: Any = Any) -> Callable[[str], Any]:
    """Decodes JSON as the msgspec type `record`. The NaN and Infinity that Python writes become null."""
    import msgspec  # Claims use this module, and must stay light.

    strict = msgspec.json.Decoder(record).decode

    def decode(text: str) -> Any:
        try:
            return strict(text)
        except msgspec.DecodeError:
            return strict(_STRING_OR_NON_FINITE.sub(lambda found: found[1] or "null", text))

    return decode


def json_fault(line: str, error: Exception) -> str:
    """Why a line could not be decoded, as a clause for a message."""
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    # msgspec may take half a surrogate pair for data that was cut short.
    halves = (escape[1] for escape in _JSON_ESCAPE.finditer(line) if escape[1])
    return f"{half} is a lone surrogate, which is not text" if (half := next(halves, "")) else str(error)


def too_large(name: str) -> InputError:
    return InputError(
        f"{name}: passes the limit of {MAX_TEXT_CHARACTERS:,} characters for a file that is read whole"
    )


def not_text(name: str, encoding: str, offset: int) -> InputError:
    return InputError(
        f"{name}: is not {encoding.upper()} text at byte offset {offset}; name its encoding with --encoding"
    )


def _offset(error: UnicodeError, bytes_read: int) -> int:
    # The decoder reports a position in what it holds: the last block, after any bytes left from before.
    return bytes_read - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
