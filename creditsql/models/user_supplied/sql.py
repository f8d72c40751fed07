"""The SQL of a user-supplied PD, which is the column `given_pd` of the CTE `loan_terms`."""

from creditsql.compiler.pd_compiler import CompiledPd, LoanTerm, PdContext, compile_probability
from creditsql.config.limits import SHARE
from creditsql.config.model_settings import ModelSettings
from creditsql.models.user_supplied.spec import UserSuppliedPd
from creditsql.sqlgen.nodes import to_identifier


def list_terms(settings: ModelSettings) -> list[LoanTerm]:
    if not settings.pd.given:
        return []
    return [LoanTerm("given_pd", settings.pd.given, "pd", limit=SHARE, label="The given PD")]


def compile_pd(model: UserSuppliedPd, context: PdContext) -> CompiledPd:
    if "pd" not in context.query.required:
        return CompiledPd()
    return compile_probability(to_identifier("given_pd"), context)
