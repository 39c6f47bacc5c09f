"""The same as `priorlab train`."""

import sys

from priorlab.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
