"""`python -m benchmarks [NAME...]` runs the speed benchmarks one after another."""

import subprocess
import sys

from benchmarks.measure import hardware

ALL = "study latency receive startup clip live pages gate results media networks".split()

print(hardware(), flush=True)
for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
