"""Loans whose column names and values would be executed as SQL, Jinja or HTML if they were not escaped."""

import numpy as np
import pandas as pd

CATEGORIES = ["Farmer's", "A\\B", "{{x}}", "{% endraw %}", "{# c #}", "${x}", "<script>", "=1+1", "5%s", "a\r\nb", "É"]
FEATURES = '["order", "Loan Amt", "a.b", "score", "{{kind}}", "ratio", "opened", "is new"]'
FINANCE = """
[loan]
interest_rate = 0.1
term = 36
months_on_book = "late"

[provision]
correlation = 0.06
stage_2 = "watch = 'yes' AND late > 10 AND pd > 0.2"

[scenarios]
base = { weight = 0.6 }
downside = { weight = 0.4, z = -1.5 }

[capital]
asset_class = "other_retail"

[pricing]
funding_rate = 0.04
operating_cost = 0.01
return_on_capital = 0.12
"""


def generate_edge_case_loans(loan_count, seed=0):
    random = np.random.default_rng(seed)
    category_index = random.integers(len(CATEGORIES), size=loan_count)
    loans = pd.DataFrame({name: random.normal(size=loan_count).round(3) for name in ("order", "a.b", "score", "pd")})
    loans.insert(0, "Loan Id", np.arange(1, loan_count + 1))
    loans["Loan Amt"] = random.integers(10, 300, loan_count) * 100.0
    loans["{{kind}}"] = np.array(CATEGORIES, dtype=object)[category_index]
    loans["is new"] = random.random(loan_count) < 0.4
    months = random.integers(0, 120, loan_count)
    loans["made"] = pd.Timestamp("2022-03-15").date()
    loans["opened"] = [
        (pd.Timestamp("2022-03-01") - pd.DateOffset(months=int(month_count))).date() for month_count in months
    ]
    risk = loans["order"] + loans["a.b"] - loans["score"] + category_index / 4 + loans["is new"] - months / 50
    loans["bad"] = risk + loans["Loan Amt"] / 20_000 + random.logistic(size=loan_count) > 2.5
    loans["back"] = (
        loans["Loan Amt"] * random.random(loan_count) * (random.random(loan_count) < 0.6 + 0.3 * (loans["order"] > 0))
    )
    loans["watch"], loans["late"] = np.where(months % 3, "quiet", "yes"), months % 20
    loans.loc[::11, "order"] = np.nan
    loans.loc[::13, "{{kind}}"] = None
    return loans


def format_edge_case_project(train, portfolio, *, data="", pd=""):
    return f"""
[data]
train = "{train}"
portfolio = "{portfolio}"
id = "Loan Id"
date = "made"
segments = ["{{{{kind}}}}", "is new"]
{data}

[columns]
ratio = '''"Loan Amt" / CASE WHEN "{{{{kind}}}}" = '{{% endraw %}}' THEN 500 ELSE 1000 + "pd" END'''

[pd]
default = "bad"
horizon = 12
features = {FEATURES}
max_bins = 4
{pd}

[lgd]
recovered = "back"
features = ["order"]

[ead]
amount = "Loan Amt"
"""


KEEP_ALL = f"""selection.keep = {FEATURES}
reasons.wording = {{ order = "{{{{ 1 + 1 }}}}", score = "Farmer's {{% endraw %}}" }}"""
