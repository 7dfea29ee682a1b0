import subprocess
from pathlib import Path

import pytest

import mldiff
from mldiff import _cli
from tests.host import words
from tests.support.installing import install_plugin


@pytest.fixture
def host():
    return mldiff.Host([words])


@pytest.fixture
def site(tmp_path_factory):
    """A folder of installed distributions, with the words plugin."""
    folder = tmp_path_factory.mktemp("site")
    install_plugin(folder, "words", Path(words.__file__).read_text())
    return folder


@pytest.fixture
def cli(site, tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in a folder with a.words and b.words."""
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    Path("a.words").write_text("one two three four")
    Path("b.words").write_text("one TWO 3")

    def run(*arguments):
        status = _cli.run([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return run
