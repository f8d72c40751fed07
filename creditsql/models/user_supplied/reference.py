"""The reference implementation of a user-supplied PD: the value of the term `given_pd`."""

import math
from collections.abc import Iterator

from creditsql.models.scoring_spec import ScoringSpec
from creditsql.verification.cases import VerificationCase
from creditsql.verification.reference import ARITHMETIC_TOLERANCE, PdReference


def build_reference(spec: ScoringSpec) -> PdReference:
    """Return the reference implementation of `spec.pd_model`, which must be a user-supplied PD."""
    return UserSuppliedReference(spec)


class UserSuppliedReference(PdReference):
    coverage = "They cover the nearest PDs on both sides of each rating cut."
    tolerance = ARITHMETIC_TOLERANCE

    @property
    def cut_tolerance(self) -> float:
        """Zero, because the PD is not computed and so has no rounding error."""
        return 0.0

    def compute_pd(self, case: VerificationCase) -> float | None:
        return case.get_term("given_pd")

    def generate_cases(self, typical_case: VerificationCase) -> Iterator[VerificationCase]:
        """Yield a case on each cut on PD, and one at the adjacent double on either side."""
        for cut in self._list_pd_cuts():
            for pd in (math.nextafter(cut, 0), cut, math.nextafter(cut, 1)):
                yield typical_case.with_values(f"given_pd = {pd!r}, at a cut on PD", terms={"given_pd": pd})
