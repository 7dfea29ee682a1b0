"""Real tokenizers from the Hub, edited as JSON, and the same ones in other engines' formats."""

import json

import tokenizers

import mldiff
from tests.support import needs

GPT2 = "openai-community/gpt2"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
BERT = "google-bert/bert-base-uncased"
T5 = "google-t5/t5-small"
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def file_of(repo):
    return needs.hub_file(repo, "tokenizer.json")


def spec_of(repo):
    return json.loads(file_of(repo).read_text(encoding="utf-8"))


def live(spec):
    """An object that encodes, under either major of the tokenizers library."""
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def added_token(id, content, **flags):
    unset = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": id, "content": content} | unset | flags


def word_level(words, **parts):
    model = {"type": "WordLevel", "vocab": {word: id for id, word in enumerate(words)}, "unk_token": words[0]}
    spec = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    return spec | parts


def tiktoken_gpt2(pattern=None):
    tiktoken = needs.module("tiktoken")
    from tiktoken.load import data_gym_to_mergeable_bpe_ranks
    from tiktoken_ext.openai_public import r50k_pat_str

    files = (str(needs.hub_file(GPT2, name)) for name in ("merges.txt", "vocab.json"))
    return tiktoken.Encoding(
        "gpt2-from-files",
        pat_str=pattern or r50k_pat_str,
        mergeable_ranks=data_gym_to_mergeable_bpe_ranks(*files),
        special_tokens={"<|endoftext|>": 50256},
    )


def bert_gguf(path):
    """BERT's vocabulary as llama.cpp's converter stores it."""

    def stored(token):
        is_bracketed = token.startswith("[") and token.endswith("]")
        return token if is_bracketed else token[2:] if token.startswith("##") else f"▁{token}"

    writer = _gguf_writer(path, "bert", spec_of(BERT), stored)
    writer.add_token_type_count(2)
    return _finished(writer, path)


def gpt2_gguf(path, pre="gpt-2"):
    spec = spec_of(GPT2)
    writer = _gguf_writer(path, "gpt2", spec, str, padding=3)
    writer.add_tokenizer_pre(pre)
    writer.add_token_merges(spec["model"]["merges"])
    writer.add_bos_token_id(50256)
    writer.add_eos_token_id(50256)
    return _finished(writer, path)


def _gguf_writer(path, architecture, spec, stored, padding=0):
    needs.module("llama_cpp")
    gguf = needs.module("gguf")
    vocab, specials = spec["model"]["vocab"], {token["content"] for token in spec["added_tokens"]}
    tokens = sorted(vocab, key=vocab.get)
    types = [gguf.TokenType.CONTROL if token in specials else gguf.TokenType.NORMAL for token in tokens]
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_tokenizer_model(architecture)
    writer.add_token_list([*map(stored, tokens), *(f"[PAD{len(tokens) + n}]" for n in range(padding))])
    writer.add_token_types(types + [gguf.TokenType.UNUSED] * padding)
    return writer


def _finished(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def load(given, kind="tokenizer", **options):
    """What an aligner gets for this source."""
    loaded = []

    class Catcher:
        @mldiff.hookimpl
        def mldiff_describe(self):
            return mldiff.Plugin(aligners=[mldiff.Aligner("catch", kind, one_input=True)])

        @mldiff.hookimpl
        def mldiff_align(self, a):
            loaded.append(a)
            return mldiff.Findings("Caught.")

    mldiff.Host([Catcher()], debug=True).compare(given, using="catch", **options)
    return loaded[0]
