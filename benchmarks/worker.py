"""The entry point of the process that runs one contender."""

import json
import pickle
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    call_path, result_path = map(Path, sys.argv[1:])
    contender, arguments = pickle.loads(call_path.read_bytes())
    run_workload = contender(*arguments)
    start = time.perf_counter()
    extra_columns = run_workload()
    seconds = time.perf_counter() - start
    result_path.write_text(json.dumps([seconds, extra_columns if isinstance(extra_columns, dict) else {}]))
