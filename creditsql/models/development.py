"""The statistics and decisions of a fit. The model file stores them for validation; scoring does not read them."""

from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from creditsql.diagnostics import Diagnostic
from creditsql.features.feature import Count, CountedBin, Feature
from creditsql.schema.frozen_model import FrozenModel


def _parse_diagnostic(value: object) -> Diagnostic:
    if isinstance(value, Diagnostic):
        return value
    if isinstance(value, str):
        return Diagnostic.deserialize(value)
    raise ValueError(f"a notice must be a string, got {value!r:.60}")


StoredDiagnostic = Annotated[Diagnostic, PlainValidator(_parse_diagnostic), PlainSerializer(Diagnostic.serialize)]


class Candidate(FrozenModel):
    """A candidate feature's statistics, and the reason why it was kept or dropped."""

    name: str
    kept: bool
    reason: str
    iv: float | None = None
    chi2: float | None = None
    f: float | None = None
    auc: float | None = None
    missing: float | None = None
    vif: float | None = None
    p_value: float | None = None


class FeatureCombination(FrozenModel):
    """A set of features that the group search evaluated, with its metrics on the training loans."""

    label: str
    features: tuple[str, ...]
    aic: float
    auc: float


class Correlations(FrozenModel):
    """A correlation matrix. Its rows and columns are in the order of `features`."""

    features: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]


class Performance(FrozenModel):
    """A model's metrics on one set of loans."""

    loans: Count
    defaults: Count
    auc: float | None = None
    mean_pd: float | None = None


class TreeTrial(FrozenModel):
    """The cross-validated metrics of one combination of tree count and depth."""

    trees: int
    depth: int
    auc: float
    log_loss: float
    chosen: bool = False


class Development(FrozenModel):
    """The `development` key of the model file.

    Attributes:
        training: The metrics on the training loans.
        holdout: The metrics on the holdout.
        candidates: The feature selection table.
        binnings: The univariate binning of each candidate.
        correlations: The correlations between features.
        combinations: The results of the group search.
        trials: The results of the hyperparameter search for trees.
        sample: The number of loans on which PD was fitted, or None if it was fitted on all training loans.
        import_notices: The diagnostics of an import, which are kept when LGD and EAD are refitted.
        notices: All diagnostics.
    """

    training: Performance | None = None
    holdout: Performance | None = None
    candidates: tuple[Candidate, ...] = ()
    binnings: tuple[Feature[CountedBin], ...] = ()
    correlations: Correlations | None = None
    combinations: tuple[FeatureCombination, ...] = ()
    trials: tuple[TreeTrial, ...] = ()
    sample: int | None = None
    import_notices: tuple[StoredDiagnostic, ...] = ()
    notices: tuple[StoredDiagnostic, ...] = ()
