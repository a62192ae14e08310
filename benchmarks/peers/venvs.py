"""A virtual environment for each peer, made on first use in Perdure's cache folder."""

import shutil
import subprocess
import sys
from pathlib import Path

from perdure.embedded.programs import cache_folder

ROOT = Path(__file__).parents[2]
TEMPORAL, OPENAI = ("temporalio==1.38.0", "uvloop==0.24.0"), "openai==3.76.1"
REQUIREMENTS = {
    "pydantic-ai": ["pydantic-ai-slim[openai,temporal]==2.82.0", *TEMPORAL, OPENAI],
    "openai-agents": ["temporalio-openai-agents==1.1.0", "openai-agents==0.22.3", *TEMPORAL, OPENAI],
    "langgraph": [
        "langgraph==1.3.6",
        "langgraph-checkpoint-sqlite==3.1.2",
        "langchain-openai==1.8.11",
        OPENAI,
    ],
    "agentdojo": ["agentdojo==0.1.35", f"--editable={ROOT}"],
    "plot": ["matplotlib==3.11.2"],
}


def python_for(name: str) -> Path:
    """The interpreter of that venv, or this one for a system that needs none."""
    if name not in REQUIREMENTS:
        return Path(sys.executable)
    folder = cache_folder() / "benchmark" / name
    python, receipt, wanted = folder / "bin" / "python", folder / "installed.txt", REQUIREMENTS[name]
    if not (python.exists() and receipt.exists() and receipt.read_text().splitlines() == wanted):
        print(f"Installing {' '.join(wanted)} into {folder}", file=sys.stderr)
        uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
        install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([*install, "--quiet", *wanted], check=True)
        receipt.write_text("\n".join(wanted))
    return python
