"""The columns that scoring computes for each loan. PD families and finance sections declare their own."""

from creditsql.compiler.pd_compiler import load_configured_pd_compiler
from creditsql.config.model_settings import ModelSettings
from creditsql.finance.sections import collect_finance_dependencies, list_finance_columns
from creditsql.schema.output_column import Dependencies, OutputColumn

REASONS = ("reason_1", "reason_2", "reason_3", "reason_4")

RISK_COLUMNS = (
    OutputColumn("score", "The credit score. Higher is safer.", dependencies=("pd",), number_format="plain"),
    OutputColumn(
        "pd",
        "Probability of default within the horizon. In a summary, the mean over loans that can still default.",
        number_format="percent",
    ),
    OutputColumn("rating", "The band of PD. Rating 1 is the safest.", dependencies=("pd",), number_format="plain"),
    OutputColumn(
        "rating_label",
        "The rating's name on the master scale",
        data_type="text",
        dependencies=("rating",),
        condition=lambda settings: isinstance(settings.pd.master_scale, dict),
    ),
    OutputColumn("lgd", "Loss given default, as a share of EAD. In a summary, weighted by EAD.", number_format="share"),
    OutputColumn(
        "ead",
        "Exposure at default",
        dependencies=("closed",),
        number_format="money",
        aggregation="sum",
        is_headline=True,
    ),
    OutputColumn(
        "el",
        "Expected loss: PD x LGD x EAD, or LGD x EAD for a loan in default",
        dependencies=("el_inputs",),
        number_format="money",
        aggregation="sum",
        is_headline=True,
    ),
    OutputColumn(
        "closed",
        "Whether the loan is closed, and so has no exposure",
        data_type="boolean",
        condition=lambda settings: settings.data.closed,
    ),
    OutputColumn(
        "in_default",
        "Whether the loan is in default",
        data_type="boolean",
        condition=lambda settings: settings.data.in_default,
    ),
    OutputColumn(
        "decision",
        "Approve or decline, by the cut-off",
        data_type="text",
        dependencies=("score", "pd"),
        condition=lambda settings: settings.strategy.has_cutoff,
    ),
)

LABEL_COLUMNS = (
    *(
        OutputColumn(
            name, f"Reason {rank} for a lower score, the largest first", data_type="text", dependencies=("reasons",)
        )
        for rank, name in enumerate(REASONS, start=1)
    ),
    OutputColumn(
        "horizon", "The period that PD and EL cover", data_type="text", condition=lambda settings: settings.horizon
    ),
)


def list_loan_columns(settings: ModelSettings) -> list[OutputColumn]:
    """Return the per-loan columns that exist under `settings`, in output order, including the unpublished ones."""
    return [column for column in _list_candidate_columns(settings) if column.is_enabled(settings)]


def collect_dependencies(settings: ModelSettings) -> Dependencies:
    """Return the direct dependencies of every column and intermediate result of the scoring query."""
    el_inputs: tuple[str, ...] = ()  # without LGD or EAD, EL is NULL
    if settings.lgd and settings.ead:
        el_inputs = ("seasoned_pd" if settings.loan.is_seasoned else "pd", "lgd", "ead", "in_default")
    dependencies = {"recovery_chance": ("lgd",), "recovery_rate": ("lgd",), "ccf": ("ead",), "el_inputs": el_inputs}
    dependencies |= collect_finance_dependencies(settings)
    for column in _list_candidate_columns(settings):
        dependencies[column.name] = column.dependencies
    return dependencies


def _list_candidate_columns(settings: ModelSettings) -> list[OutputColumn]:
    pd_columns = load_configured_pd_compiler(settings).output_columns
    return [*RISK_COLUMNS, *pd_columns, *list_finance_columns(settings), *LABEL_COLUMNS]
