"""`python starter.py COMMAND` is Perdure's CLI on the app in worker.py."""

import sys
from pathlib import Path

from perdure.cli import main

if __name__ == "__main__":
    sys.exit(main(folder=Path(__file__).parent))
