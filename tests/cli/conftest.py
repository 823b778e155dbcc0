import os

import pytest

from support import DEMO, FIXTURES, copy_case


@pytest.fixture(autouse=True)
def no_real_hub(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def pi05(tmp_path):
    """A copy of the demo, free to be changed."""
    return copy_case(DEMO, tmp_path / "pi05")


@pytest.fixture
def pi0(tmp_path):
    """A copy of a π0 with relative actions and 44×44 images, free to be changed."""
    return copy_case(FIXTURES / "pi0-relative-min-max", tmp_path / "pi0")
