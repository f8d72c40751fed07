"""Runs a command, and prints its elapsed seconds and its peak memory in bytes.

A child process inherits its parent's `ru_maxrss`, so the parent must be a minimal process such as this one.
"""

import resource
import subprocess
import sys
import time

if __name__ == "__main__":
    start = time.perf_counter()
    exit_status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * bytes_per_unit)
    sys.exit(exit_status)
