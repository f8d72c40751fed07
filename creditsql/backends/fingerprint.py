"""The short hash that identifies SQL and other JSON-serializable values in the run log and in a store."""

import hashlib
import json


def compute_fingerprint(*contents: object) -> str:
    """Return 16 hexadecimal digits that depend only on `contents`. Stores persist them, so they must not change."""
    return hashlib.sha256(json.dumps(contents, sort_keys=True, default=str).encode()).hexdigest()[:16]
