"""The engine's table of loading options reaches the command's flags, Python's keywords and a server's records."""

import importlib
import inspect
import re

import pytest

from e2e.support.common import BUILD, sinew

pytestmark = pytest.mark.skipif(BUILD.name != "build", reason="the package is built only without sanitizers")


@pytest.fixture
def package(monkeypatch):
    monkeypatch.syspath_prepend(BUILD / "site")
    return importlib.import_module("sinew")


@pytest.fixture
def flags(package):
    """Maps the name of each option in the table to its flag."""
    lists = {"disabled_passes": "--disable-pass", "ignored_cameras": "--ignore-camera"}
    return {name: lists.get(name, "--" + name.replace("_", "-")) for name in package._native.option_kinds()}


@pytest.mark.parametrize("command", ["info", "infer", "bench", "verify", "tune", "serve", "eval"])
def test_every_option_is_a_flag(flags, command):
    declared = re.findall(r"^ {2,10}(--[\w-]+)", sinew(command, "--help").stdout, re.MULTILINE)
    assert set(flags.values()) <= set(declared)


def test_the_keywords_are_exactly_the_options(package, flags):
    assert inspect.signature(package.Policy).parameters.keys() == {"checkpoint", "reuse", *flags}


def test_a_list_of_words_reaches_the_engine(package):
    with pytest.raises(package.Error, match="no-such-pass"):
        package.Policy("demo", disabled_passes=["epilogues", "no-such-pass"])
