import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_mypy_knows_each_strategy_s_types_and_catches_wrong_edges_and_uses(pytestconfig):
    command = [sys.executable, "-m", "mypy", Path(__file__).with_name("typed.py")]
    checked = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
