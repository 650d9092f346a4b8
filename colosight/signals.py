"""End as on Ctrl-C, so that temporary folders, which hold patient data, are removed."""

import signal
import sys


def unwind_when_ended() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        # `nohup` asks for a hang-up to be ignored.
        if signal.getsignal(ending) is not signal.SIG_IGN:
            signal.signal(ending, lambda number, _: sys.exit(128 + number))
