"""Run AgentDojo's tasks and attacks on Perdure, and print a table of the results.

python -m benchmarks.agentdojo [--slice] [--results FILE]

It installs AgentDojo into a venv of its own. Each result is saved at once, so running it again resumes.
"""

import argparse
import subprocess
from pathlib import Path

from benchmarks.agentdojo import report
from benchmarks.peers.venvs import ROOT, python_for
from perdure.embedded.programs import cache_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slice", action="store_true", help="run only a few cases of each suite")
    parser.add_argument("--results", type=Path, help="the file to resume from and add to")
    options = parser.parse_args()
    name = "agentdojo-slice.jsonl" if options.slice else "agentdojo.jsonl"
    results = (options.results or cache_folder() / "benchmark" / name).resolve()
    results.parent.mkdir(parents=True, exist_ok=True)
    command = ["-m", "benchmarks.agentdojo.runner", results, "slice" if options.slice else "all"]
    subprocess.run([python_for("agentdojo"), *command], cwd=ROOT, check=True)
    print(report.table(report.read(results)))


if __name__ == "__main__":
    main()
