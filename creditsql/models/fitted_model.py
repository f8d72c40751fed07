"""The result of a fit, and its JSON form: the model file."""

import hashlib
import json
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from creditsql.config.finance_rules import find_finance_violation
from creditsql.config.model_settings import ModelSettings
from creditsql.config.scales import RatingScale
from creditsql.errors import ProjectError
from creditsql.features.binning import NumericBinning
from creditsql.features.feature import Count, Feature
from creditsql.features.profile import ColumnProfile
from creditsql.models.calibration import Calibration
from creditsql.models.default_curve import FittedCurve
from creditsql.models.development import Development
from creditsql.models.loss import LossRegression, RecoveryModel
from creditsql.models.market.spec import MarketModel
from creditsql.models.pd_model import PdModel, Predictor, parse_predictor
from creditsql.models.scorecard.spec import Scorecard
from creditsql.models.user_supplied.spec import UserSuppliedPd
from creditsql.schema.data_type import DataType, generalize_type, is_categorical, is_exact
from creditsql.schema.frozen_model import FrozenModel
from creditsql.schema.names import find_name

FORMAT: Final = 2  # the newest that can be read. A file has the oldest format that can express its content.
DEFAULT_RATINGS = RatingScale(cuts=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25))
_PD_FIELDS = ("imported", "scorecard", "predictor", "ratings", "score_counts", "development")
_MAX_JSON_LINE_LENGTH = 200


class FittedModel(FrozenModel):
    """The PD, LGD and EAD models, with the settings under which they were fitted.

    The field names are the keys of the model file, and feed the fingerprint. A fit starts with `from_settings` and
    adds one component at a time. To score with the result, pass it to `resolve_scoring_spec`.
    """

    format: Literal[1, 2]
    settings: ModelSettings
    types: dict[str, DataType]  # of the training columns that the settings or the features read
    derived_types: dict[str, DataType]  # of [columns]
    imported: str | None = None  # the origin of a PD that was not fitted by creditsql
    scorecard: Scorecard | None = None
    predictor: Annotated[SerializeAsAny[Predictor], BeforeValidator(parse_predictor)] | None = None
    ratings: RatingScale
    recovery: RecoveryModel | None = None
    ccf: LossRegression | None = None
    default_curve: FittedCurve | None = None
    score_counts: tuple[tuple[int, Count, Count], ...] = ()  # score, training loans, defaults
    profiles: dict[str, ColumnProfile] = Field(default_factory=dict)  # of the features, their inputs and the amounts
    development: Development = Development()

    @model_validator(mode="after")
    def _check_pd_model(self) -> Self:
        if self.scorecard and self.predictor:
            raise ValueError("it has both a scorecard and a predictor")
        if isinstance(self.predictor, MarketModel) != (self.settings.pd.market is not None):
            raise ValueError("its predictor does not match the method in its settings")
        return self

    @staticmethod
    def from_settings(settings: ModelSettings) -> FittedModel:
        """Return a model with no fitted component. It is complete if `settings` require no fit."""
        pd_settings = settings.pd
        predictor = None
        if pd_settings.market:
            calibration = Calibration(**dict(pd_settings.real_world)) if pd_settings.real_world else None
            predictor = MarketModel.model_validate({"type": pd_settings.method, "calibration": calibration})
        return FittedModel(
            format=1,
            settings=settings.to_model_settings(),
            types={},
            derived_types={},
            predictor=predictor,
            ratings=pd_settings.user_supplied_ratings or DEFAULT_RATINGS,
        )

    @staticmethod
    def from_json(content: str | bytes, origin: str) -> FittedModel:
        """Parse a model file.

        Args:
            content: The JSON text.
            origin: The file's name in error messages.

        Raises:
            ProjectError: If it is not a complete, valid model file of a supported format.
        """
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ProjectError(f"{origin} is not a model file: {error}. Restore it, or fit again.") from None
        version = document.get("format") if isinstance(document, dict) else None
        if not isinstance(version, int):
            raise ProjectError(f"{origin} is not a creditsql model file: it has no format number.")
        if version > FORMAT:
            raise ProjectError(f"{origin} has format {version}, from a newer release. Upgrade creditsql to open it.")
        model = FittedModel.parse_document(document, f"{origin} is a broken model file")
        if violation := model.find_violation():
            raise ProjectError(f"{origin} is a broken model file: {violation}")
        return model

    def to_json(self) -> str:
        document = self.model_dump(mode="json", exclude_none=True) | {"format": self._get_required_format()}
        return _format_json(document) + "\n"

    def _get_required_format(self) -> int:
        """Format 2 added the types "integer" and "decimal"."""
        data_types = [*self.types.values(), *self.derived_types.values(), *self.settings.data.types.values()]
        return 2 if any(map(is_exact, data_types)) else 1

    def find_violation(self) -> str | None:
        """Return the first reason that the model cannot score under its own settings, or None."""
        settings = self.settings
        is_required = {
            "predictor" if self.predictor else "scorecard": settings.pd.given is None,
            "recovery": settings.fits_lgd,
            "ccf": settings.fits_ead,
            "default_curve": settings.fits_curve,
        }
        for component, required in is_required.items():
            if required and getattr(self, component) is None:
                return f"the settings call for a fitted {component}, but there is none"
        feature_names = [feature.name for feature in self.features]
        for feature in self.features:
            if find_name(feature.name, feature_names) != feature.name:
                return f"{feature.name!r} is spelled in two ways"
            data_type = self.get_column_type(feature.name)
            if data_type is None or is_categorical(data_type) == isinstance(feature.binning, NumericBinning):
                return f"the type recorded for {feature.name!r} does not suit its bins"
        return find_finance_violation(settings, horizon_may_follow=settings.pd.awaits_import)

    @property
    def fingerprint(self) -> str:
        """A hash of everything that affects a score."""
        # Defaults are excluded, so that a key added in a later release leaves existing fingerprints unchanged.
        content = self.model_dump(mode="json", exclude_defaults=True, exclude={"development"})
        content["format"] = self._get_required_format()
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]

    @property
    def pd_model(self) -> PdModel:
        """The PD model, whichever key of the model file holds it."""
        return self.scorecard or self.predictor or UserSuppliedPd(expression=self.settings.pd.given or "")

    @property
    def pd_features(self) -> tuple[Feature[Any], ...]:
        return self.pd_model.features

    @property
    def pd_description(self) -> str:
        description = self.pd_model.description
        return f"{description}, imported from {self.imported}" if self.imported else description

    @property
    def regressions(self) -> dict[str, LossRegression]:
        """The fitted LGD and EAD regressions, by the name of their output column."""
        regressions = {
            "recovery_chance": self.recovery.chance if self.recovery else None,
            "recovery_rate": self.recovery.rate if self.recovery else None,
            "ccf": self.ccf,
        }
        return {name: regression for name, regression in regressions.items() if regression is not None}

    @property
    def features(self) -> list[Feature[Any]]:
        """The features of every fitted component."""
        features = list(self.pd_features)
        for regression in self.regressions.values():
            features += regression.features
        return features

    @property
    def fitted_expressions(self) -> list[str]:
        """The column names and SQL that the fitted components read."""
        return [*(feature.name for feature in self.features), *self.pd_model.expressions]

    @property
    def curve_points(self) -> dict[int, float] | None:
        """The default curve, fitted or user-supplied. None for a constant hazard."""
        return (self.default_curve or self.settings.default_curve).cumulative

    @property
    def pd_ends_at_maturity(self) -> bool:
        """Training data show no default after maturity, whereas a user-supplied PD covers its whole horizon."""
        return bool(self.score_counts)

    def get_column_type(self, name: str) -> DataType | None:
        """Return the type of a derived or input column, or None if the fit did not read it.

        Every numeric type is "number", since features are binned as doubles.
        """
        for types in (self.derived_types, self.types):
            if match := find_name(name, types):
                return generalize_type(types[match])
        return None

    def check_size(self, dialect: str) -> None:
        """Raise ProjectError if the model is too large to run in `dialect`."""
        self.pd_model.check_size(dialect)

    def with_pd_of(self, other: FittedModel) -> FittedModel:
        """Return a model with the PD of `other`, and this model's LGD, EAD and remaining settings."""
        fields = dict(self)
        for name in _PD_FIELDS:
            fields[name] = getattr(other, name)
        for name in ("types", "derived_types", "profiles"):
            fields[name] = fields[name] | getattr(other, name)
        columns = self.settings.columns | other.settings.columns
        fields["settings"] = self.settings.replace(pd=other.settings.pd, columns=columns)
        return FittedModel(**fields)


def _format_json(value: Any, indent: str = "") -> str:
    """Put each flat object or list on one line, so that the file has one bin a line and diffs well."""
    line = json.dumps(value, ensure_ascii=False)
    child_indent = indent + "  "
    if isinstance(value, list) and any(isinstance(member, dict) for member in value):
        members = [child_indent + _format_json(member, child_indent) for member in value]
        return "[\n" + ",\n".join(members) + f"\n{indent}]"
    if isinstance(value, dict) and (
        len(line) >= _MAX_JSON_LINE_LENGTH or any(isinstance(member, dict) for member in value.values())
    ):
        members = [
            f"{child_indent}{json.dumps(key, ensure_ascii=False)}: {_format_json(member, child_indent)}"
            for key, member in value.items()
        ]
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    return line
