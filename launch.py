"""Runs pcnets from a checkout: `python launch.py --experiment=modelnet40_msg`."""

import sys

from pcnets.cli import main

if __name__ == "__main__":
    sys.exit(main())
