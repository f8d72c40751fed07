"""The command line. Each command imports its implementation when it runs, so that `--help` is fast."""

import gc
import os
import sys

# Importing a command module registers its commands on `app`.
from creditsql.cli import challengers, deployment, modelling, review, scoring, stress, warehouse  # noqa: F401
from creditsql.cli.app import app
from creditsql.cli.printing import print_line
from creditsql.errors import CreditSQLError


def main() -> None:
    """Run the command in `sys.argv` and exit. An expected error prints one message, with no traceback."""
    gc.set_threshold(50_000)  # imports and SQL trees allocate many objects, and few become garbage
    try:
        app(prog_name="creditsql")
    except CreditSQLError as error:
        print_line(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        path_prefix = f"{os.fspath(error.filename)}: " if error.filename else ""
        print_line(f"Error: {path_prefix}{error.strerror or error}", file=sys.stderr)
        sys.exit(1)
