"""The base class of settings and of stored documents: immutable, validated, with readable errors."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from creditsql.errors import ProjectError, suggest_closest


def _convert_to_sql(value: object) -> object:
    """Accept a TOML number or boolean where SQL is expected."""
    return str(value).lower() if isinstance(value, int | float) else value


SqlText = Annotated[str, BeforeValidator(_convert_to_sql), Field(min_length=1)]


class FrozenModel(BaseModel):
    """An immutable pydantic model that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, document: Any) -> Any:
        if isinstance(document, dict):
            keys = cls.list_keys()
            for key in document:
                if key not in keys:
                    hint = suggest_closest(str(key), keys) or f" The keys are: {', '.join(keys)}."
                    raise ValueError(f"unknown key {key!r}.{hint}")
        return document

    @classmethod
    def list_keys(cls) -> list[str]:
        """Return the field names as a document spells them."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def parse_document(cls, document: object, origin: str) -> Self:
        """Validate parsed TOML or JSON.

        Args:
            document: The parsed content.
            origin: The start of the error message, such as a file name.

        Raises:
            ProjectError: With the path and the cause of the first validation error, on one line.
        """
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first_error = error.errors()[0]
            path = ".".join(str(key) for key in first_error["loc"] if not _is_type_name(key))
            message = first_error["msg"].removeprefix("Value error, ")
            if first_error["type"] not in ("value_error", "missing"):
                message += f", not {first_error['input']!r:.60}"
            raise ProjectError(": ".join(filter(None, [origin, path, message]))) from None

    def replace(self, **changes: object) -> Self:
        """Return a validated copy with the fields in `changes` replaced.

        Raises:
            ProjectError: If a name is not a field, or the copy is invalid.
        """
        model_class = type(self)
        keys = dict(zip(model_class.model_fields, model_class.list_keys(), strict=True))
        values = {name: getattr(self, name) for name in keys} | changes
        document = {keys.get(name, name): value for name, value in values.items()}
        return model_class.parse_document(document, f"Invalid {model_class.__name__}")


def _is_type_name(key: int | str) -> bool:
    """Within a union, pydantic adds the name of the type that it tried to the error's path."""
    return isinstance(key, str) and ("[" in key or key.startswith("constrained-") or key in ("int", "float", "str"))
