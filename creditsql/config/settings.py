"""The whole project file, `creditsql.toml`."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from creditsql.config.audits import AuditSettings
from creditsql.config.data import DataSettings
from creditsql.config.finance_rules import find_finance_violation, find_strategy_violation
from creditsql.config.model_settings import ModelSettings
from creditsql.config.pd import PdSettings
from creditsql.config.review import StrategySettings, ValidationSettings
from creditsql.errors import ProjectError, suggest_closest
from creditsql.schema.frozen_model import FrozenModel

# In Python, the keys of these sections are keyword arguments of their own.
_KEYWORD_SECTIONS: dict[str, type[FrozenModel]] = {"data": DataSettings, "pd": PdSettings, "strategy": StrategySettings}


class ResourceSettings(FrozenModel):
    """The `[resources]` section."""

    threads: PositiveInt | None = None
    memory_limit: Annotated[str, Field(pattern=r"(?i)^\d+(\.\d+)? ?[KMGT]i?B$")] | None = None
    spill_folder: str | None = None


class Settings(ModelSettings):
    """The sections of `ModelSettings`, and those that change no score."""

    validation: ValidationSettings = ValidationSettings()
    sources: dict[str, str] = Field(default_factory=dict)
    audits: AuditSettings = AuditSettings()
    resources: ResourceSettings = ResourceSettings()

    @model_validator(mode="after")
    def _check_sections_agree(self) -> Self:
        if self.fits_lgd and not (self.ead and (self.ead.at_default or self.ead.amount or self.ead.given)):
            raise ValueError("[lgd] needs `amount` or `at_default` in [ead]: the recovery rate is recovered / EAD")
        if (self.fits_lgd or self.fits_ead) and self.pd.default is None:
            raise ValueError("LGD and EAD are fitted on defaulted loans, so set `default` in [pd]")
        if self.pd.reasons.reference == "cutoff" and not self.strategy.has_cutoff:
            raise ValueError('reasons with reference = "cutoff" need `cutoff` or `cutoff_pd` in [strategy]')
        violation = find_strategy_violation(self) or find_finance_violation(
            self, horizon_may_follow=self.pd.awaits_import
        )
        if violation:
            raise ValueError(violation)
        return self

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Build settings from the keyword arguments of `creditsql.fit`.

        Args:
            keywords: Keys of `[data]`, `[pd]` and `[strategy]`, and a dictionary for each other section.

        Raises:
            ProjectError: If a keyword is unknown or its value is invalid.
        """
        section_by_key = {key: name for name, section in _KEYWORD_SECTIONS.items() for key in section.list_keys()}
        document: dict[str, Any] = {"pd": {}}
        for key, value in keywords.items():
            if key in section_by_key:
                document.setdefault(section_by_key[key], {})[key] = _convert_array(value)
            elif key in _KEYWORD_SECTIONS:
                document.setdefault(key, {}).update(value)
            elif key in cls.model_fields:
                document[key] = value
            else:
                hint = suggest_closest(key, [*section_by_key, *cls.model_fields])
                raise ProjectError(f"Unknown keyword {key!r}.{hint}")
        return cls.parse_document(document, "Wrong keyword")


def _convert_array(value: Any) -> Any:
    """Accept `features=frame.columns` and NumPy scalars."""
    return value.tolist() if hasattr(value, "tolist") else value
