"""``python -m pyrlm`` is the ``pyrlm`` command."""

import sys

from pyrlm.cli import main

if __name__ == "__main__":
    sys.exit(main())
