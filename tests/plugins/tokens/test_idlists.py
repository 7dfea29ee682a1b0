"""Ids that were made elsewhere: bare lists and recordings."""

import json

import numpy as np
import pytest

import mldiff
from tests.plugins.tokens.toy import BOS, Toy, model, regions_of, side_of, tokens
from tests.support.cli import assert_refused, run_mldiff

TOY = Toy("ab", "cd")
AB, CD, A, B = 256, 257, ord("a"), ord("b")


@pytest.mark.parametrize(
    "decode",
    [
        TOY.pieces.__getitem__,
        lambda id: TOY.pieces[id].decode(),
        lambda ids: b"".join(TOY.pieces[id] for id in ids),
        TOY.pieces,
        TOY,
    ],
    ids=lambda x: type(x).__name__,
)
def test_each_list_has_a_tokenizer_or_a_decoding_function(decode):
    report = tokens([AB, CD], [BOS, A, B, CD], text="abcd", tokenizer_a=TOY, tokenizer_b=decode)
    assert regions_of(report) == [(0, 0, [], [BOS]), (0, 2, [AB], [A, B])]
    assert report.headline.startswith("The ids differ")


def test_a_decoding_function_of_another_vocabulary_is_compared_by_splits():
    gpt2, smol = side_of(model("gpt2")).tokenizer, side_of(model("smol")).tokenizer
    text = "the year 2024"
    ids = gpt2.encode(text, True), smol.encode(text, True)
    report = tokens(*ids, text=text, tokenizer_a=model("gpt2"), tokenizer_b=smol.pieces.get)
    assert [region[:2] for region in regions_of(report)] == [(8, 13)]


def test_two_decoding_functions_that_only_renumber():
    report = tokens(
        [1, 2], [5, 6], text="ab", tokenizer_a={1: "a", 2: "b"}.get, tokenizer_b={5: "a", 6: "b"}.get
    )
    assert regions_of(report) == [(0, 1, [1], [5]), (1, 2, [2], [6])]


def test_a_decoding_function_may_give_a_replacement_for_part_of_a_character():
    ids = TOY.encode("abé")
    report = tokens(
        ids, [A, B, *ids[1:]], text="abé", tokenizer=lambda id: TOY.pieces[id].decode(errors="replace")
    )
    assert regions_of(report) == [(0, 2, [AB], [A, B])]


def test_such_a_replacement_is_not_another_piece():
    ids, decode = TOY.encode("abé"), lambda id: TOY.pieces[id].decode(errors="replace")
    assert tokens(ids, ids, text="abé", tokenizer_a=TOY, tokenizer_b=decode).verdict == "same"


def test_a_list_against_a_tokenizer():
    assert regions_of(tokens(TOY, [A, B, CD], text="abcd")) == [(0, 2, [AB], [A, B])]


@pytest.mark.parametrize("id", [5000, -1])
def test_an_id_outside_the_vocabulary_is_named(id):
    with pytest.raises(mldiff.InputError, match=f"the id {id}, at index 1,"):
        tokens([AB, id], [AB, id], text="abcd", tokenizer=TOY)


@pytest.mark.parametrize("name", ["gpt2", "bert", "t5"])
@pytest.mark.parametrize("text", ["The old dog", "The old cat sat", "The old", ""])
def test_ids_that_do_not_spell_the_text_are_an_error(name, text):
    ids = side_of(model(name)).tokenizer.encode("The old cat", True)
    with pytest.raises(mldiff.InputError, match="do not spell the text"):
        tokens(ids, ids, text=text, tokenizer=model(name))


def test_whitespace_must_be_spelt_too():
    with pytest.raises(mldiff.InputError, match="do not spell the text"):
        tokens([AB, CD], [AB, CD], text="ab cd", tokenizer=TOY)


@pytest.mark.parametrize("name", ["smol", "bert", "t5"])
def test_normalised_ids_spell_their_text(name):
    text = "Héllo  ﬁne 🙂\x04 한국\n"
    ids = side_of(model(name)).tokenizer.encode(text, True)
    assert tokens(ids, ids, text=text, tokenizer=model(name)).verdict == "same"


def test_with_no_text_the_lists_are_lined_up_on_what_a_spells():
    bert = side_of(model("bert")).tokenizer
    ids = [bert.encode(f"the {word} is unaffable", True) for word in ("cat", "dog")]
    (row,) = tokens(*ids, tokenizer=model("bert")).section("regions").changes
    assert (row.data["text"], [piece.text for piece in row.b]) == ("cat", ["the ", "dog", " is unaffabl"])


@pytest.mark.unread_reports
def test_one_changed_token_among_millions_is_located():
    a = np.tile([AB, CD], 1_000_000)
    b = np.concatenate([a[:1_234_566], [A, B], a[1_234_567:]])
    assert regions_of(tokens(a, b, text="abcd" * 1_000_000, tokenizer=TOY)) == [
        (2_469_132, 2_469_134, [AB], [A, B])
    ]
    (row,) = tokens(a, b).section("regions").changes
    assert (row.where, row.data["ids_a"], row.data["ids_b"]) == ("index 1234566", [AB], [A, B])


def test_with_no_tokenizer_an_insertion_shifts_nothing():
    report = mldiff.compare([1, 2, 3, 4, 5, 6], [0, 1, 2, 3, 4, 9, 6])
    assert [(row.op, row.where) for row in report.section("regions").changes] == [
        ("added", "index 0"),
        ("changed", "index 4 in A, 5 in B"),
    ]
    assert report.metrics["match_rate"] == 1 - 3 / 13
    assert mldiff.compare([1, 2], [1, 2]).verdict == "same"


def test_with_no_tokenizer_two_changes_close_together_are_two_regions():
    assert mldiff.compare([1, 2, 3, 4, 5], [1, 9, 3, 8, 5]).metrics["diff_count"] == 2


def test_a_text_needs_a_tokenizer():
    with pytest.raises(mldiff.InputError, match="--tokenizer"):
        tokens([1], [1], text="a")


def test_lists_on_the_command_line(tmp_path):
    (tmp_path / "a.ids").write_text("259 48609")
    (tmp_path / "b.ids").write_text("[259, 1160, 1731]")
    (tmp_path / "text.txt").write_text("in 2024")
    command = ["tokens", "a.ids", "b.ids", "--tokenizer-a", model("gpt2"), "--tokenizer-b", model("gpt2")]
    result = run_mldiff(*command, "--corpus", "text.txt", cwd=tmp_path)
    assert (result.returncode, "bytes 2-7" in result.stdout) == (1, True)
    assert_refused(run_mldiff(*command, "--text", "in 2025", cwd=tmp_path), "a.ids", "do not spell")


def record(path, *rows):
    path.write_text("".join(json.dumps({"text": text, "ids": ids}) + "\n" for text, ids in rows))
    return path


def test_a_recording_is_a_side_and_the_corpus(tmp_path):
    port = record(tmp_path / "port.jsonl", ("ab", [AB]), ("cd ab", [CD, 32, 9999]), ("abcd", [AB, AB]))
    report = mldiff.compare(TOY, port)
    assert regions_of(report) == [(3, 5, [AB], [9999]), (2, 4, [CD], [AB])]
    assert (report.metrics["documents"], report.metrics["documents_differing"]) == (3, 2)
    assert "B has no vocabulary" in report.section("regions").note


def test_a_long_first_line_is_still_a_recording(tmp_path):
    assert mldiff.compare(record(tmp_path / "port.txt", ("ab" * 9000, [AB] * 9000)), TOY).verdict == "same"


def test_a_long_list_under_the_key_ids_is_no_recording(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"ids": [AB] * 9000}))
    assert mldiff.compare(tmp_path / "a.json", [AB] * 9000).verdict == "same"


def test_special_tokens_can_be_left_off_a_recording(tmp_path):
    port = record(tmp_path / "port.jsonl", ("ab<s>", [BOS, BOS, AB, BOS]))
    assert tokens(Toy("ab", before=[BOS]), port, special_tokens=False).verdict == "same"


def test_two_recordings(tmp_path):
    a, b = (
        record(tmp_path / "a.jsonl", ("abcd", [AB, CD])),
        record(tmp_path / "b.jsonl", ("abcd", [A, B, CD])),
    )
    assert regions_of(tokens(a, b, tokenizer=TOY)) == [(0, 2, [AB], [A, B])]
    assert regions_of(tokens(a, b)) == [(0, 4, [AB, CD], [A, B, CD])]
    with pytest.raises(mldiff.InputError, match=r"b\.jsonl: line 1 has another text"):
        tokens(a, record(b, ("ab", [AB])))
    with pytest.raises(mldiff.InputError, match=r"a\.jsonl: has fewer records"):
        tokens(a, record(b, ("abcd", []), ("ab", [])))


def test_a_bad_line_of_a_recording_is_named(tmp_path):
    with pytest.raises(mldiff.InputError, match=r"port\.jsonl: line 2: .*ids"):
        tokens(TOY, record(tmp_path / "port.jsonl", ("ab", [AB]), ("ab", ["ab"])))
