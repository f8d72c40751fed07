"""A temporary PostgreSQL server for benchmarks and tests. It listens only on a Unix socket in a private directory."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

GUARDED_USER = "guarded"  # the only role that requires a password


def find_postgres() -> Path | None:
    """Return the directory of the server's binaries, which Debian omits from PATH. None without them or psycopg."""
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    return Path(initdb).parent if initdb and find_spec("psycopg") else None


@contextmanager
def start_temporary_postgres() -> Iterator[str]:
    """Start a server and yield its URL. On exit, stop it and delete its data."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(prefix="pg") as directory:  # short, because a socket's path length is limited

        def run_program(program: str, *arguments: str) -> None:
            command = [f"{find_postgres()}/{program}", "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(directory, user)
        # Most servers have a linguistic collation, which sorts text differently from the other engines.
        locale_options = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en"]
        run_program("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-sync", *locale_options)
        Path(directory, "data/pg_hba.conf").write_text(f"local all {GUARDED_USER} scram-sha-256\nlocal all all trust\n")
        options = f"-c listen_addresses='' -k {directory} -p 5432 -c fsync=off"
        run_program("pg_ctl", "start", "--wait", "--log", f"{directory}/log", "-o", options)
        try:
            yield f"postgresql://tester@/postgres?host={directory}&port=5432"
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")
