"""Timing a whole process."""

import os
import subprocess
import sys
import time

# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def timed(*arguments: str | os.PathLike[str]) -> tuple[float, float]:
    """Run a Python module. Return its seconds and its peak memory in GB."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _MEASURE, sys.executable, "-m", *arguments])
    return time.perf_counter() - start, int(peak) / 1e9
