import importlib

import pytest

from e2e.support.common import BUILD


@pytest.fixture
def sinew(monkeypatch):
    if BUILD.name != "build":
        pytest.skip("the package is built only without sanitizers")
    monkeypatch.syspath_prepend(BUILD / "site")
    return importlib.import_module("sinew")
