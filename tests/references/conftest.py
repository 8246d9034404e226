import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture(scope="session")
def accuracy(reference_data):
    """The accuracy benchmark, which reads the published problems."""
    script = Path(__file__).parents[2] / "examples" / "benchmarks" / "accuracy.py"
    return SimpleNamespace(**runpy.run_path(str(script)))
