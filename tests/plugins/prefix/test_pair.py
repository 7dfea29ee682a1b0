import json

import numpy as np
import pytest

import mldiff
from tests.plugins.prefix.reading import causes, chat
from tests.support import needs


def pair(a, b, **options):
    return mldiff.compare(a, b, using="prefix", **options)


def test_the_cases_of_litert():
    verdicts = []
    for case in map(json.loads, needs.shared_file("litert_prefix_cases.jsonl").read_text().splitlines()):
        report = pair(case["processed_tokens"], case["input_ids"], time_step=case["time_step"])
        remaining, step = len(case["expected_input_ids"]), case["expected_time_step"]
        assert report.metrics == {
            "matched": step - case["time_step"],
            "time_step": step,
            "remaining": remaining,
        }
        verdicts.append(report.verdict)
    assert verdicts == ["same"] * 4 + ["different"] * 4 + ["inconclusive"] * 2


@pytest.mark.parametrize(
    ("a", "b", "verdict"),
    [
        ([], [], "same"),
        ([1], [], "same"),
        ([], [-1], "same"),
        ([-1], [-2], "different"),
        ([-1], [1], "different"),
    ],
)
def test_verdicts_at_the_edges(a, b, verdict):
    assert pair(a, b).verdict == verdict


def test_the_break_is_shown_in_context():
    [row] = pair([9, 1, 2, 3, 4], np.array([1, 2, 2**40]), time_step=1).section("breaks").changes
    assert (row.where, row.data["id_a"], row.data["id_b"]) == ("position 3", 3, 2**40)
    assert [(piece.text, piece.mark) for piece in row.a] == [
        ("1", "context"),
        ("2", "context"),
        ("3", "changed"),
        ("4", "changed"),
    ]


@pytest.mark.parametrize("text", ["[1, 2, 4]", "1 2 4\n", "1,2,4", '{"input_ids": [1, 2, 4]}'])
def test_files_of_ids(tmp_path, text):
    np.save(tmp_path / "a.npy", [1, 2, 3])
    (tmp_path / "b").write_text(text)
    assert pair(tmp_path / "a.npy", tmp_path / "b").metrics == {"matched": 2, "time_step": 2, "remaining": 1}


def test_two_prompts_that_differ_by_a_timestamp(audit, tmp_path):
    for name, time in (("a.txt", "09:15"), ("b.txt", "09:47")):
        (tmp_path / name).write_text(f"Now: 2027-01-02 {time}. Be brief.")
    report = audit(tmp_path / "a.txt", tmp_path / "b.txt")
    [row] = report.section("breaks").changes
    assert (report.verdict, row.kind, row.data["lost_tokens"]) == (
        "different",
        "timestamp",
        report.metrics["remaining"],
    )
    assert [[piece.text for piece in side if piece.mark == "changed"] for side in (row.a, row.b)] == [
        ["15"],
        ["47"],
    ]


def test_two_requests_get_the_explanation_of_a_log(audit):
    tools = [{"name": "find", "description": "Find it"}, {"name": "send", "description": "Send it"}]
    old, new = chat("Hi", system="At 09:15.", tools=tools), chat("Hi", system="At 09:16.", tools=tools[::-1])
    assert causes(audit(old, new)) == [("timestamp", "messages[0].content"), ("tool_order", "tools[0]")]
    assert sorted(causes(audit([old, new]))) == causes(audit(old, new))


def test_requests_part_at_a_new_question_and_never_share_across_models(audit):
    assert causes(audit(chat("Tea?"), chat("Coffee?"))) == [("unknown", "messages[1].content")]
    assert audit(chat("Tea?", reply="Yes"), chat("Tea?", "Yes", "Now")).verdict == "same"
    other = audit(chat("Tea?", model="a"), chat("Tea?", model="b"))
    assert (other.verdict, other.metrics["matched"]) == ("different", 0)


def test_media_in_requests_match_by_content(audit):
    def picture(url):
        return chat({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})

    assert audit(picture("data:,a"), picture("data:,a")).verdict == "same"
    assert causes(audit(picture("data:,a"), picture("data:,b"))) == [("media", "messages[1].content")]
    assert pair({"input_ids": [1, -2]}, {"input_ids": [1, -2]}).verdict == "inconclusive"
    assert pair({"input_ids": [1, -2]}, {"input_ids": [1, -3]}).verdict == "different"


def test_bare_numbers_with_a_tokenizer_are_ambiguous(audit, tmp_path):
    (path := tmp_path / "numbers.txt").write_text("10 20 30")
    with pytest.raises(mldiff.InputError, match="--loader ids or --loader prompt"):
        audit(path, path)
    assert audit(path, path, loader="ids").metrics["matched"] == 3
    assert audit(path, path, loader="prompt").metrics["matched"] == 8


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ("promt.txt", [1], {}, "no such file"),
        ("text:a", [1], {}, "--tokenizer"),
        ("text:a", [1], {"redact": True}, "cannot hide"),
        ([1], [1], {"time_step": 2}, "time step"),
        ([1], [1], {"engine": "vllm"}, "is for a log"),
        ([[1], [2]], [1], {}, "is a log"),
        ([1], None, {}, "second input"),
    ],
)
def test_what_is_refused(a, b, options, message):
    with pytest.raises(mldiff.InputError, match=message):
        pair(a, b, **options)
