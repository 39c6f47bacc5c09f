"""The same as `priorlab evaluate`."""

import sys

from priorlab.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
