"""The llama.cpp rule against the real server. Its cache does not depend on the weights, which are tiny."""

import contextlib
import http.client
import json
import random
import socket
import subprocess
import time

import numpy as np
import pytest

import mldiff
from tests.plugins.prefix.reading import each_request
from tests.support import needs

WIDTH, FIRST_WORD, WORDS = 32, 259, 200


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("llama") / "tiny.gguf"
    writer = needs.module("gguf").GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(4096)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{byte:02X}>" for byte in range(256)),
        *(f"▁w{n}" for n in range(WORDS)),
    ]
    writer.add_token_list(pieces)
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * WORDS)
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(2, len(pieces), WIDTH)).astype(np.float32)
    # So that it writes only words, and never stops by itself.
    embeddings[1, :FIRST_WORD] = 0
    tensors = {"token_embd": embeddings[0], "output": embeddings[1]}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        tensors[f"blk.0.{name}"] = rng.normal(size=(WIDTH, WIDTH)).astype(np.float32) / 8
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        tensors[name] = np.ones(WIDTH, np.float32)
    for name, tensor in tensors.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def call(port, path, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body and json.dumps(body))
        return json.load(connection.getresponse())


@contextlib.contextmanager
def llama_server(model, slots):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [needs.program("llama-server"), "-m", model, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["-np", slots, "--cache-ram", 0, "-c", 4096, "-t", 1]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(1200):
                assert server.poll() is None, "llama-server did not start"
                with contextlib.suppress(ConnectionError):
                    if call(port, "/health").get("status") == "ok":
                        break
                time.sleep(0.05)
            yield port
        finally:
            server.kill()


@pytest.mark.parametrize("slots", [1, 3])
def test_predicted_reuse_equals_cache_n_on_every_request(model, slots):
    rng, log = random.Random(slots), []

    def words(most):
        return [FIRST_WORD + rng.randrange(WORDS) for _ in range(rng.randint(1, most))]

    systems = [words(40) for _ in range(3)]
    with llama_server(model, slots) as port:
        for _ in range(60):
            earlier = rng.choice(log[-4:]) if log else {"prompt": systems[0], "response": {"tokens": []}}
            held = earlier["prompt"] + earlier["response"]["tokens"]
            cut = held[: rng.randint(1, len(held))]
            choices = [
                held + words(20),
                held,
                earlier["prompt"],
                cut,
                cut + words(90),
                rng.choice(systems) + words(30),
            ]
            request = {"prompt": rng.choice(choices), "n_predict": rng.randint(1, 6)}
            response = call(port, "/completion", request | {"temperature": 0, "return_tokens": True})
            log.append(request | {"response": response})
    report = mldiff.compare(log, using="prefix", engine="llama.cpp", slots=slots, per_request=True)
    observed = [request["response"]["timings"]["cache_n"] for request in log]
    assert len(set(observed)) > 20
    assert each_request(report) == observed
    assert (report.metrics["observed_tokens"], report.metrics["mispredicted_requests"]) == (sum(observed), 0)
