{# Discounted sums over a loan's remaining payment periods. `creditsql/finance/schedule.py` assembles them, and
   describes `series` (a `DiscountedSum`) and `term` (its geometric series over one interval of the default curve).

   A loan that defaults in period t + 1 owes its balance after t payments, and the loss is discounted t + 1 periods.
   Of each unit owed today, an amortising loan then owes (1 - EXP(-growth x (periods - t))) / payoff. So its sum is
   that of a bullet loan, less a sum for the repayments, divided by the payoff.

   The terms have no CASE, which would make them several times slower. Instead, EPSILON keeps divisors above 0. #}
{% from "finance/hazards.sql" import curve_from_today, to_probability %}
{% from "macros/values.sql" import join_with_plus %}
{% set EPSILON = 1e-40 %}

{# ---- Rates. #}

{# LN(1 + r) for one month, from an annual rate that is charged once each payment period. #}
{% macro monthly_rate(annual_rate, payment_months) -%}
  (LN(1 + {{ annual_rate }} / {{ 12 // payment_months }}) / {{ payment_months }})
{%- endmacro %}

{% macro rate_per_period(rate_per_month) -%}
  {{ rate_per_month }} * period_months
{%- endmacro %}

{% macro half_discount(monthly_discount) -%}
  {{ monthly_discount }} * period_months / 2 + {{ EPSILON }}
{%- endmacro %}

{% macro discount_tanh(monthly_discount) -%}
  TANH({{ monthly_discount }} * period_months / 2)
{%- endmacro %}

{% macro payoff(monthly_growth) -%}
  {% set growth_to_maturity %}{{ monthly_growth }} * months_left{% endset %}
  {{ to_probability(growth_to_maturity) }}
{%- endmacro %}

{# ---- A window of months, split where the hazard changes. #}

{% macro window_end(last_month) -%}
  LEAST(months_left, {{ last_month }})
{%- endmacro %}

{# A cumulative hazard from today, as one from `first_month`. #}
{% macro hazard_since(curve, first_month, hazard_from_today) -%}
  GREATEST({{ hazard_from_today }} {% if first_month %} - {{ curve_from_today(curve, first_month) }} {% endif %}, 0)
{%- endmacro %}

{% macro window_curve(curve, first_month, end) -%}
  {{ hazard_since(curve, first_month, curve_from_today(curve, end)) }}
{%- endmacro %}

{% macro curve_before(curve, first_month, interval) -%}
  {% set until_interval %}{{ interval.cumulative_hazard }} - curve_to_date{% endset %}
  {{ hazard_since(curve, first_month, until_interval) }}
{%- endmacro %}

{% macro interval_start(interval, first_month) -%}
  GREATEST({{ interval.start }} - loan_age, {{ first_month }})
{%- endmacro %}

{% macro interval_end(interval, end) -%}
  LEAST({{ interval.end }} - loan_age, {{ end }})
{%- endmacro %}

{% macro interval_months(start, end) -%}
  GREATEST({{ end }} - {{ start }}, {{ EPSILON }})
{%- endmacro %}

{% macro months_in_periods(months) -%}
  {{ months }} / period_months
{%- endmacro %}

{# ---- The terms of a sum. #}

{# 2 / (1 - EXP(-x)), from half of x. TANH keeps the precision that the subtraction would lose. #}
{% macro perpetuity(half) -%}
  (1 + 1 / TANH({{ half }}))
{%- endmacro %}

{% macro half_monthly_hazard(scale, interval) -%}
  {{ scale }} * {{ interval.hazard / 2 }}
{%- endmacro %}

{% macro positive_half_hazard(term) -%}
  {{ term.half_hazard }} + {{ EPSILON }}
{%- endmacro %}

{# Half of the rate at which default and discounting together shrink the series. A negative discount rate can cancel
   the hazard, and make this 0 or negative. #}
{% macro half_decay(series, term) -%}
  ({{ term.half_hazard }} + {{ series.rates.half_discount }} {% if series.allows_negative_discount %} + {{ EPSILON }} {% endif %})
{%- endmacro %}

{# The discount and the hazard that accrue before the term's first period ends. #}
{% macro decay_before(series, term) -%}
  {{ series.rates.discount }} * ({{ term.span.start }} + 1)
  {% if term.span.interval.start %} + {{ series.scale }} * {{ term.span.curve_before }} {% endif %}
{%- endmacro %}

{% macro bullet_factor(series, term) -%}
  {% set total_half_decay %}{{ half_decay(series, term) }} * {{ term.span.periods }}{% endset %}
  DECAY({{ decay_before(series, term) }}) / {{ perpetuity(total_half_decay) }}
{%- endmacro %}

{% macro performing_bullet_term(series, term) -%}
  {{ bullet_factor(series, term) }} * {{ perpetuity(half_decay(series, term)) }}
{%- endmacro %}

{# The two forms are equal. The second saves a TANH, but is 0 / 0 where the discount rate cancels the hazard. #}
{% macro defaulting_bullet_term(series, term) -%}
  {% if series.allows_negative_discount %}
    {{ performing_bullet_term(series, term) }} * 2 / {{ perpetuity(positive_half_hazard(term)) }}
  {% else %}
    {{ bullet_factor(series, term) }} * (2 + 2 * {{ series.rates.discount_tanh }})
    / (1 + {{ series.rates.discount_tanh }} / TANH({{ positive_half_hazard(term) }}))
  {% endif %}
{%- endmacro %}

{# An increasing series is summed from its last period, so that it cannot overflow. #}
{% macro repayment_term(series, term) -%}
  {% set net_decay %}(({{ series.rates.discount }} - {{ series.rates.growth }}) / 2 + {{ term.half_hazard }}){% endset %}
  {% set magnitude %}(ABS({{ net_decay }}) + {{ EPSILON }}){% endset %}
  {% set total_magnitude %}{{ magnitude }} * {{ term.span.periods }}{% endset %}
  DECAY(
    {{ decay_before(series, term) }}
    + {{ series.rates.growth }} * GREATEST(periods - {{ term.span.start }}, 0)
    + LEAST({{ net_decay }}, 0) * (2 * {{ term.span.periods }} - 2)
  ) * {{ perpetuity(magnitude) }} / {{ perpetuity(total_magnitude) }}
{%- endmacro %}

{% macro defaulting_repayment_term(series, term) -%}
  {{ repayment_term(series, term) }} * 2 / {{ perpetuity(positive_half_hazard(term)) }}
{%- endmacro %}

{# Discounted at the contract rate, the repayments have the same present value whenever the loan defaults. #}
{% macro repaid_at_contract_rate(series) -%}
  {% set window_hazard %}{{ series.scale }} * {{ series.window.curve }}{% endset %}
  DECAY({{ series.rates.growth }} * (periods + 1)) * {{ to_probability(window_hazard) }}
{%- endmacro %}

{# ---- The total of the terms. #}

{# The first WHEN clauses of a present value: a missing input, and a window in which no default is possible. #}
{% macro guard_clauses(series, inputs, is_repayment_per_loan) -%}
  WHEN {{ join_with_plus(inputs) }} IS NULL {% if is_repayment_per_loan %} OR repayment IS NULL {% endif %} THEN NULL
  {% if series.sums_defaults %} WHEN {{ series.scale }} * {{ series.window.curve }} = 0 THEN 0 {% endif %}
{%- endmacro %}

{% macro bullet_total(terms) -%}
  ({{ join_with_plus(terms | map(attribute="bullet")) }})
{%- endmacro %}

{% macro bullet_present_value(terms, guards) -%}
  CASE {{ guards }} ELSE {{ bullet_total(terms) }} END
{%- endmacro %}

{# Without interest the balance falls linearly, so a term is weighted by the balance at its mean period. #}
{% macro interest_free_term(series, term) -%}
  {% set decay, n = half_decay(series, term), term.span.periods %}
  {{ term.bullet }} * (2 * (periods - {{ term.span.start }}) - {{ n }} + 1 + CASE
    WHEN ABS({{ decay }}) * {{ n }} < {{ 5e-4 }} THEN {{ decay }} * ({{ n }} * {{ n }} - 1) / 3
    ELSE {{ n }} / TANH({{ decay }} * {{ n }}) - 1 / TANH({{ decay }})
  END)
{%- endmacro %}

{% macro amortising_present_value(series, terms, guards, is_repayment_per_loan) -%}
  CASE
    {{ guards }}
    {% if is_repayment_per_loan %} WHEN repayment <> 'amortising' THEN {{ bullet_total(terms) }} {% endif %}
    WHEN ABS({{ series.rates.payoff }}) > {{ 3e-8 }} THEN ({{ bullet_total(terms) }} - {{ series.repaid }}) / {{ series.rates.payoff }}
    ELSE (
      {% for term in terms %} {{ interest_free_term(series, term) }} {% if not loop.last %} + {% endif %} {% endfor %}
    ) / (2 * periods)
  END
{%- endmacro %}
