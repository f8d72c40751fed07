"""The expected results of a verification case: the printed values of its bins, in the documented formulas."""

import math
from itertools import zip_longest
from typing import NamedTuple

from creditsql.compiler.loan_columns import REASONS
from creditsql.compiler.outputs import list_output_names
from creditsql.finance.sections import list_finance_output_names
from creditsql.models.scoring_spec import ScoringSpec
from creditsql.schema.names import find_name
from creditsql.verification.additive_component import build_loss_components
from creditsql.verification.cases import ExpectedValue, Indeterminate, VerificationCase
from creditsql.verification.reference import ARITHMETIC_TOLERANCE, build_pd_reference, clamp_value, compute_sigmoid
from creditsql.verification.seasoning import compute_seasoned_pd

_COMPARISON_DECIMALS = 9  # scores and reason strengths that agree to this many decimals are equal


class CheckedOutput(NamedTuple):
    """An output column whose value is checked for every case.

    A number passes within `tolerance` x (the absolute expected value + `floor`). With no tolerance, the value is
    compared as text and must be equal.
    """

    name: str
    tolerance: float | None = None
    floor: float = 0.0


class ReferenceScorer:
    """Scores verification cases in plain Python, independently of the compiler.

    Attributes:
        pd_reference: The reference implementation of the PD model.
        loss_components: The fitted LGD and CCF regressions, by name.
        checked_outputs: The output columns that `score_case` computes.
        text_compared_outputs: The finance columns. No table prints them, so their SQL is compared as text.
    """

    def __init__(self, spec: ScoringSpec) -> None:
        self.spec = spec
        self.pd_reference = build_pd_reference(spec)
        self.loss_components = build_loss_components(spec)
        self.text_compared_outputs = list(list_finance_output_names(spec.settings))
        supported_outputs = [
            CheckedOutput("score", ARITHMETIC_TOLERANCE, floor=100.0),
            CheckedOutput("pd", self.pd_reference.tolerance, floor=0.001),
            CheckedOutput("rating", tolerance=0.0),
            CheckedOutput("lgd", ARITHMETIC_TOLERANCE, floor=1.0),
            CheckedOutput("ead", ARITHMETIC_TOLERANCE, floor=1000.0),
            CheckedOutput("el", self.pd_reference.tolerance, floor=1000.0),
            CheckedOutput("rating_label"),
            CheckedOutput("decision"),
            *(CheckedOutput(name) for name in REASONS),
        ]
        checked_names = set(list_output_names(spec.settings)) - set(self.text_compared_outputs)
        self.checked_outputs = [output for output in supported_outputs if output.name in checked_names]

    def score_case(self, case: VerificationCase) -> dict[str, ExpectedValue]:
        """Return the expected value of each of `checked_outputs` for `case`."""
        pd = self.pd_reference.compute_pd(case)
        score = self.pd_reference.compute_score(case, pd)
        rating = self._compute_rating(pd)
        lgd = self._compute_lgd(case)
        ead = self._compute_ead(case)
        results: dict[str, ExpectedValue] = {
            "score": score,
            "pd": pd,
            "rating": rating,
            "lgd": lgd,
            "ead": ead,
            "el": self._compute_expected_loss(case, pd, lgd, ead),
            "rating_label": self._get_rating_label(rating),
            "decision": self._compute_decision(score, pd),
        }
        results.update(zip_longest(REASONS, self._rank_reasons(case)[: len(REASONS)]))
        return {output.name: results[output.name] for output in self.checked_outputs}

    def _is_near_cut(self, pd: float, cut: float) -> bool:
        return abs(pd - cut) < self.pd_reference.cut_tolerance * cut

    def _compute_rating(self, pd: float | None) -> int | Indeterminate | None:
        if pd is None:
            return None
        cuts = self.spec.ratings.cuts
        if any(self._is_near_cut(pd, cut) for cut in cuts):
            return Indeterminate.ANY
        return 1 + sum(pd >= cut for cut in cuts)

    def _get_rating_label(self, rating: int | Indeterminate | None) -> ExpectedValue:
        labels = self.spec.ratings.labels
        if labels and isinstance(rating, int):
            return labels[rating - 1]
        return rating

    def _compute_decision(self, score: float | Indeterminate | None, pd: float | None) -> ExpectedValue:
        strategy = self.spec.settings.strategy
        if pd is None or score is None:
            return None
        if strategy.cutoff_pd:
            if self._is_near_cut(pd, strategy.cutoff_pd):
                return Indeterminate.ANY
            is_approved = pd <= strategy.cutoff_pd
        elif isinstance(score, Indeterminate):
            return score
        else:
            is_approved = round(score, _COMPARISON_DECIMALS) >= (strategy.cutoff or 0)
        return "approve" if is_approved else "decline"

    def _rank_reasons(self, case: VerificationCase) -> list[str]:
        """Return the adverse reasons, strongest first. Features with the same reason text are added together."""
        text_by_feature = self.spec.settings.pd.reasons.wording
        strength_by_text: dict[str, float] = {}
        for name, strength in self.pd_reference.compute_reason_strengths(case).items():
            text = text_by_feature.get(find_name(name, text_by_feature) or name, name)
            strength_by_text[text] = strength_by_text.get(text, 0) + strength
        rounded = {text: round(strength, _COMPARISON_DECIMALS) for text, strength in strength_by_text.items()}
        adverse_reasons = [text for text, strength in rounded.items() if strength > 0]
        return sorted(adverse_reasons, key=lambda text: -rounded[text])

    def _compute_lgd(self, case: VerificationCase) -> float | None:
        if not self.spec.settings.fits_lgd:
            return case.get_term("given_lgd")
        recovery_probability = 1.0
        if "recovery_chance" in self.loss_components:
            recovery_probability = compute_sigmoid(self.loss_components["recovery_chance"].compute_total(case))
        recovery_rate = clamp_value(self.loss_components["recovery_rate"].compute_total(case), 0, 1)
        return 1 - recovery_probability * recovery_rate

    def _compute_ead(self, case: VerificationCase) -> float | None:
        ead_settings = self.spec.settings.ead
        if ead_settings is None:
            return None
        if case.terms.get("closed"):
            return 0.0
        if ead_settings.given:
            exposure = case.get_term("given_ead")
        elif ead_settings.limit:
            exposure = self._compute_revolving_exposure(case)
        elif ead_settings.balance:
            exposure = case.get_term("drawn")
        else:
            exposure = _multiply_nullable(case.get_term("drawn"), self._compute_ccf(case))
        return None if exposure is None else max(exposure, 0.0)

    def _compute_revolving_exposure(self, case: VerificationCase) -> float | None:
        drawn = case.get_term("drawn")
        credit_limit = case.get_term("credit_limit")
        ccf = self._compute_ccf(case)
        if drawn is None or credit_limit is None or ccf is None:
            return None
        return drawn + ccf * max(credit_limit - drawn, 0)

    def _compute_ccf(self, case: VerificationCase) -> float | None:
        ead_settings = self.spec.settings.ead
        assert ead_settings is not None
        if ead_settings.ccf:
            return case.get_term("given_ccf")
        if ead_settings.fitted:
            return max(self.loss_components["ccf"].compute_total(case), 0)
        return 1.0

    def _compute_expected_loss(
        self, case: VerificationCase, pd: float | None, lgd: float | None, ead: float | None
    ) -> float | None:
        if not (self.spec.settings.lgd and self.spec.settings.ead):
            return None
        if case.terms.get("closed"):
            return 0.0
        seasoned_pd = 1.0 if case.terms.get("in_default") else compute_seasoned_pd(self.spec, case, pd)
        return _multiply_nullable(seasoned_pd, lgd, ead)


def _multiply_nullable(*factors: float | None) -> float | None:
    """Multiply as SQL does: the product is None if any factor is."""
    non_null_factors = [factor for factor in factors if factor is not None]
    return math.prod(non_null_factors) if len(non_null_factors) == len(factors) else None
