"""The same report from any number of workers, wherever they run."""

import contextlib
import json
import multiprocessing
import os
import pickle
import pty
import signal
import socket
import subprocess
import sys
import termios
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import mldiff
from mldiff_plugins.tokens import scale
from mldiff_plugins.tokens.example import write_example
from tests.plugins.tokens.toy import Toy, side_of, tokens
from tests.support import needs
from tests.support.cli import assert_refused, run_mldiff

LINES = "It serves tea and toast all day.\n" * 2000 + "The cafe\u0301 opened in 2024.\n"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Two tokenizers, a corpus of seven shards, and the report of one process."""
    folder = tmp_path_factory.mktemp("scale")
    example, corpus = write_example(folder), folder / "corpus.txt"
    corpus.write_text(LINES * 56, encoding="utf-8")
    report = tokens(example.a, example.b, corpus=corpus)
    assert report.metrics["diff_count"] == 2 * 56
    return example.a, example.b, corpus, whole(report)


def whole(report):
    return json.loads(report.render("json", limit="all"))


def from_command_line(job, *options):
    a, b, corpus, _ = job
    result = run_mldiff(
        "tokens", a, b, "--corpus", corpus, "-f", "json", "--limit", "all", *options, timeout=120
    )
    assert (result.returncode, result.stderr) == (1, "")
    return json.loads(result.stdout)


def test_workers_of_the_command_line(job):
    assert from_command_line(job, "--workers", 3) == job[-1]


class Forgetful(ThreadPoolExecutor):
    """Each call goes to a worker that has seen no other, as after a restart."""

    def submit(self, *call):
        scale._received.clear()
        future = super().submit(*pickle.loads(pickle.dumps(call)))
        future.result()
        return future


EXECUTORS = {
    "threads": lambda: ThreadPoolExecutor(3),
    "a process": lambda: ProcessPoolExecutor(1, multiprocessing.get_context("spawn")),
    "new workers": Forgetful,
}


@pytest.mark.parametrize("make", EXECUTORS.values(), ids=EXECUTORS)
def test_an_executor(job, make):
    a, b, corpus, expected = job
    with make() as executor:
        assert whole(tokens(a, b, corpus=corpus, executor=executor, workers=1)) == expected


def test_a_function_that_cannot_be_pickled_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "cloudpickle", raising=False)
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
        pytest.raises(mldiff.InputError, match="cannot be sent to another process"),
    ):
        tokens(Toy(), lambda text: [1], text="a", executor=executor)


def test_bad_input_in_a_worker_is_one_line(job, tmp_path):
    a, b, corpus, _ = job
    (tmp_path / "bad.txt").write_bytes(corpus.read_bytes() + b"\xff")
    result = run_mldiff("tokens", a, b, "--corpus", tmp_path / "bad.txt", "--workers", 2, timeout=120)
    assert_refused(result, "bad.txt", f"offset {corpus.stat().st_size}")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_workers_stop_with_the_command(job, stop):
    psutil = needs.module("psutil")
    a, b, corpus, _ = job
    command = [sys.executable, "-m", "mldiff", "tokens", a, b, "--corpus", "-", "--workers", "2"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as run:
        # The input stays open, so the workers start while it is still streaming.
        run.stdin.write(corpus.read_bytes() * 2)
        wait_until(lambda: len(psutil.Process(run.pid).children()) >= 2)
        workers = psutil.Process(run.pid).children()
        if stop == "kill":
            run.kill()
        else:
            os.killpg(run.pid, signal.SIGINT)
        # The workers hold this pipe too, so it ends only when they have.
        errors = run.stderr.read().decode()
        assert (run.wait(60), errors.strip()) == (
            (-9, "") if stop == "kill" else (130, "mldiff: interrupted")
        )
        with contextlib.suppress(BrokenPipeError):
            run.stdin.close()
    assert len(workers) >= 2


def test_a_progress_bar_is_drawn_on_a_terminal(job, monkeypatch):
    a, b, corpus, _ = job
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    os.set_blocking(reader, False)
    monkeypatch.setattr("mldiff_plugins.tokens.aligner._PROGRESS_DELAY_SECONDS", 0)
    with os.fdopen(terminal, "w") as stream, os.fdopen(reader, "rb") as screen:
        monkeypatch.setattr(sys, "stderr", stream)
        tokens(a, b, text="a")
        assert screen.read() is None
        mldiff.Host(standalone=True).compare(a, b, corpus=corpus, workers=1)
        wait_until(lambda: b"/3.70M" in (screen.read() or b""))


@pytest.fixture(scope="module")
def cluster():
    distributed = needs.module("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as started:
        yield started


def test_a_dask_scheduler(job, cluster):
    assert from_command_line(job, "--scheduler", cluster.scheduler_address) == job[-1]


def test_killing_a_dask_worker_in_mid_run_loses_nothing(job, cluster, tmp_path):
    a, b, _, _ = job
    marker, main, engine = tmp_path / "killed", os.getpid(), side_of(b).tokenizer

    def port(text):
        if text.endswith("2024") and os.getpid() != main and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return engine.encode(text, True)

    documents = [f"{LINES * 4}in {year}" for year in range(2016, 2028)]
    with cluster.get_client() as client:
        report = tokens(a, port, corpus=documents, executor=client)
    assert marker.exists()
    assert whole(report) == whole(tokens(a, port, corpus=documents))


def test_an_unreachable_scheduler_is_a_clear_error(job, monkeypatch):
    needs.module("distributed")
    monkeypatch.setattr(scale, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        # Bound and never listening: the port is ours, and refuses connections.
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(mldiff.InputError, match=f"cannot reach a Dask scheduler at {address}"):
            tokens(job[0], job[1], text="a", scheduler=address)
