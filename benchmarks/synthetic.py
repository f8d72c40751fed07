"""Seeded datasets for the benchmarks, cached in `benchmarks/books/` or in the directory $CREDITSQL_BOOKS.

A history has `loan_id`, `issue_date`, the `FEATURES`, and the outcomes `defaulted` (0 or 1, within 12 months),
`balance_at_default`, `recovered`, `outcome_date`, `status` and `months_on_book`.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    import pyarrow as pa

NUMERIC_FEATURES = [
    "amount",
    "term_months",
    "interest_rate",
    "annual_income",
    "debt_to_income",
    "bureau_score",
    "utilisation",
    "employment_years",
    "credit_history_months",
    "inquiries",
    "open_accounts",
    "months_since_delinquency",
]
TEXT_FEATURES = ["purpose", "home_ownership", "region", "channel"]
FEATURES = NUMERIC_FEATURES + TEXT_FEATURES

# narrow: the 16 features. wide: 200. text: 12 more text features. categories: one more, with 10,000 values.
# rare: a default rate of 0.2%.
Shape = Literal["narrow", "wide", "text", "categories", "rare"]
SHAPES = get_args(Shape)
_EXTRA_FEATURES = {
    "wide": [f"extra_{index}" for index in range(184)],
    "text": [f"code_{index}" for index in range(12)],
    "categories": ["postcode"],
}


def list_features(shape: Shape = "narrow") -> list[str]:
    return FEATURES + _EXTRA_FEATURES.get(shape, [])


def get_history_file(loan_count: int, shape: Shape = "narrow", seed: int = 0) -> Path:
    """Return a Parquet file of past loans with their outcomes, generating it if it is not cached."""
    from creditsql.demo.example import write_batches

    path = _get_cache_directory() / f"{shape}-{loan_count}-{seed}.parquet"
    if not path.exists():
        write_batches([path], ((0, batch) for batch in _generate_batches(loan_count, shape, seed)))
    return path


def get_snapshot_files(loan_count: int, month_count: int) -> list[Path]:
    """Return a Parquet file for each month end of a live portfolio, with the demo project's columns."""
    from creditsql.demo.example import write_batches
    from creditsql.demo.portfolios import generate_portfolio, list_month_ends

    paths = [
        _get_cache_directory() / f"live-{loan_count}-{month_count}" / f"{day}.parquet"
        for day in list_month_ends(month_count)
    ]
    if not all(path.exists() for path in paths):
        write_batches(paths, generate_portfolio(loan_count, month_count))
    return paths


def _get_cache_directory() -> Path:
    return Path(os.environ.get("CREDITSQL_BOOKS") or Path(__file__).parent / "books").resolve()


def _generate_batches(loan_count: int, shape: Shape, seed: int) -> Iterator[pa.Table]:
    import numpy as np
    import pyarrow as pa

    from creditsql.demo.portfolios import generate_history

    random = np.random.default_rng([seed, 2])
    for batch in generate_history(loan_count, seed, -6.95 if shape == "rare" else -3.5):
        defaulted = batch["defaulted"].to_numpy()
        common_factor = random.normal(size=len(batch))
        for index, name in enumerate(_EXTRA_FEATURES.get(shape, [])):
            # Every fourth extra feature is predictive of the outcome, and all of them are correlated.
            value = random.normal(size=len(batch)) + 0.4 * common_factor + 0.15 * defaulted * (index % 4 == 0)
            missing = random.random(len(batch)) < 0.02
            if shape == "wide":
                column = pa.array(np.round(value, 3), mask=missing)
            else:
                category_count = 10_000 if shape == "categories" else 8 + 4 * index
                labels = pa.array([f"{name.upper()} {code:05}" for code in range(category_count)])
                codes = (category_count / (1 + np.exp(-1.6 * value))).astype(int) * 7919 % category_count
                column = labels.take(pa.array(codes, mask=missing))
            batch = batch.append_column(name, column)
        yield batch
