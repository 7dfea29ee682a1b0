"""Short ways to write requests and to read a report of the prefix aligner."""


class Bytes:
    """A third party's tokenizer, with no more than the protocol asks for."""

    def encode(self, text, special_tokens):
        return [256] * special_tokens + list(text.encode())

    def vocabulary(self):
        return {byte: bytes([byte]) for byte in range(256)}


def causes(report):
    return [(row.kind, row.where) for row in report.section("breaks").changes]


def each_request(report, key="reused_tokens"):
    return [row.data[key] for row in report.section("requests").changes]


def prefill(report):
    return report.metrics["prompt_tokens"] - report.metrics["reused_tokens"]


def chat(*turns, system="Be brief.", reply=None, **fields):
    """Turns alternate between the user and the assistant, unless they are given as messages."""
    messages = [
        turn if isinstance(turn, dict) else {"role": ("user", "assistant")[index % 2], "content": turn}
        for index, turn in enumerate(turns)
    ]
    request = {"messages": [{"role": "system", "content": system}, *messages], **fields}
    message = {"role": "assistant", "content": reply} if isinstance(reply, str) else reply
    return request | ({"response": {"choices": [{"message": message}]}} if reply else {})
