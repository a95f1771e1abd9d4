"""`python -m tpcheck` is the command."""

import os
import signal
import sys
from pathlib import Path

from . import _core

if __name__ == "__main__":
    command = Path(_core.__file__).parent / "bin" / "tpcheck"
    # Python ignores these, and a program that it starts would too.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(command, [str(command), *sys.argv[1:]])
