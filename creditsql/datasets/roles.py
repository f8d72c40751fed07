"""Which expressions select, label, weight and split the rows of a dataset."""

from dataclasses import dataclass

from creditsql.config.model_settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class DatasetRoles:
    """The roles of one dataset's columns.

    A fit takes them from the settings. Other datasets, such as declined applications or an out-of-time sample, have
    only some of them.

    Attributes:
        where: The condition that selects the rows.
        default: The outcome. None if the dataset has none.
        observed: The condition under which the outcome is known.
        weight: The number of loans that a row counts as.
        id: The column that identifies a loan.
        borrower: The column that keeps a borrower's loans on one side of the split.
        date: The column with the origination date.
        snapshot: The column with the as-of date, within which ids are unique.
        holdout: The share of the loans to hold out.
        required_columns: Further columns that must exist.
        loss_expressions: The SQL of the LGD, EAD and default curve outcomes, whose columns must be readable.
    """

    where: str | None = None
    default: str | None = None
    observed: str | None = None
    weight: str | None = None
    id: str | None = None
    borrower: str | None = None
    date: str | None = None
    snapshot: str | None = None
    holdout: float = 0.0
    required_columns: tuple[str, ...] = ()
    loss_expressions: tuple[str, ...] = ()

    @staticmethod
    def from_settings(settings: ModelSettings) -> DatasetRoles:
        """Return the roles in the training data."""
        data = settings.data
        loss_expressions = [text for text in settings.outcomes if text != settings.pd.default]
        if settings.ead and (settings.fits_lgd or settings.fits_ead):
            loss_expressions += filter(None, [settings.ead.amount, settings.ead.limit])
        return DatasetRoles(
            where=data.train_where,
            default=settings.pd.default,
            observed=settings.pd.observed,
            weight=data.weight,
            id=data.id,
            borrower=data.borrower,
            date=data.date,
            snapshot=data.snapshot,
            holdout=settings.pd.holdout,
            required_columns=tuple(data.types),
            loss_expressions=tuple(loss_expressions),
        )

    @property
    def id_columns(self) -> list[str]:
        """The columns whose hash assigns a loan to the holdout, in order of precedence."""
        return [name for name in (self.borrower, self.id) if name]

    @property
    def expressions(self) -> list[str]:
        """The SQL that is computed on every row."""
        return [text for text in (self.where, self.weight, self.observed, self.default, *self.loss_expressions) if text]
