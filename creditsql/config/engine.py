"""`engine` and `schema` in `[data]`: the server that stores the loans, and the schema that creditsql may write to."""

import re
from typing import Annotated
from urllib.parse import unquote

from pydantic import AfterValidator

from creditsql.config.backends import BACKENDS, get_address_backend

_SECRET_PATTERN = re.compile(r"://[^@]*:[^@]*@|(password|token|secret)\w*\s*=", re.IGNORECASE)


def _check_address(address: str) -> str:
    if _SECRET_PATTERN.search(unquote(address)):
        variables = [backend.password_variable for backend in BACKENDS if backend.password_variable]
        raise ValueError(
            f"the project file must not contain a password or token. Remove it, and set {' or '.join(variables)}"
        )
    get_address_backend(address)
    return address


def _check_schema_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,62}(\.[a-z][a-z0-9_]*)?", name):
        raise ValueError(f"{name!r} cannot name a schema. Use lower-case letters, digits and underscores")
    return name


Address = Annotated[str, AfterValidator(_check_address)]
SchemaName = Annotated[str, AfterValidator(_check_schema_name)]
