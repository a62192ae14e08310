import subprocess
import sys

from tests.fixtures.workers import ROOT

WITHOUT_EXTRAS = """
import os, sys
for name in ("fastapi", "starlette", "uvicorn", "jwt", "sse_starlette", "opentelemetry.sdk"):
    sys.modules[name] = None  # as if not installed
os.environ["OTEL_TRACES_EXPORTER"] = "console"

import worker, perdure.engine.worker, perdure.telemetry, perdure.cli
perdure.telemetry.configure_telemetry()
sys.exit(perdure.cli.main(["serve"]))
"""


def test_without_the_extras_a_worker_loads_and_each_feature_names_its_own():
    done = subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "perdure[otel]" in done.stderr
    assert "perdure[http]" in done.stderr
