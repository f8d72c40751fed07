{# Totals are stored as sums, which are additive over any grouping. Ratios are computed last, over the loans that have a
   result. `x + 0 * y` is x where y is not NULL. #}

{% set TOTAL_COLUMNS = [
  "loans", "amount", "balance", "ead", "el", "el_performing", "el_defaulted", "defaulted_loans", "closed_loans",
  "unscored_loans", "unscored_amount", "el_of_amounts", "amount_of_els", "pd_loans", "pd_sum", "pd_ead", "pd_ead_sum",
  "lgd_ead", "lgd_ead_sum", "outcomes", "defaults", "pd_of_outcomes",
] %}
{% set COUNT_COLUMNS = ["loans", "defaulted_loans", "closed_loans", "unscored_loans", "pd_loans", "outcomes", "defaults"] %}

{% macro is_unscored(settings) -%}
  {% if settings.lgd and settings.ead %} el IS NULL {% else %} pd IS NULL {% endif %}
{%- endmacro %}

{# Over scored loans. PD is averaged over the loans that can still default. #}
{% macro loan_sums(settings, has_balance) -%}
  {% set closed %}{% if settings.data.closed %} closed {% else %} FALSE {% endif %}{% endset %}
  {% set defaulted %}{% if settings.data.in_default %} (in_default AND NOT {{ closed }}) {% else %} FALSE {% endif %}{% endset %}
  {% set open_pd %}
    {% if settings.data.closed or settings.data.in_default %} CASE WHEN NOT ({{ closed }} OR {{ defaulted }}) THEN pd END
    {% else %} pd
    {% endif %}
  {% endset %}
  COUNT(*) AS loans,
  SUM(creditsql_amount) AS amount,
  {% if has_balance %} SUM(creditsql_balance) {% else %} CAST(NULL AS DOUBLE) {% endif %} AS balance,
  SUM(ead) AS ead,
  SUM(el) AS el,
  {% if settings.data.in_default %}
    SUM(CASE WHEN {{ defaulted }} THEN 0 * el ELSE el END) AS el_performing,
    SUM(CASE WHEN {{ defaulted }} THEN el ELSE 0 * el END) AS el_defaulted,
  {% else %} SUM(el) AS el_performing, 0 * SUM(el) AS el_defaulted,
  {% endif %}
  COUNT(CASE WHEN {{ defaulted }} THEN 1 END) AS defaulted_loans,
  COUNT(CASE WHEN {{ closed }} THEN 1 END) AS closed_loans,
  COUNT(CASE WHEN {{ is_unscored(settings) }} THEN 1 END) AS unscored_loans,
  SUM(CASE WHEN {{ is_unscored(settings) }} THEN creditsql_amount ELSE 0 * creditsql_amount END) AS unscored_amount,
  SUM(el + 0 * creditsql_amount) AS el_of_amounts,
  SUM(creditsql_amount + 0 * el) AS amount_of_els,
  COUNT({{ open_pd }}) AS pd_loans,
  SUM({{ open_pd }}) AS pd_sum,
  SUM(ead + 0 * {{ open_pd }}) AS pd_ead,
  SUM(ead * {{ open_pd }}) AS pd_ead_sum,
  SUM(ead + 0 * lgd) AS lgd_ead,
  SUM(ead * lgd) AS lgd_ead_sum,
  COUNT(creditsql_outcome + 0 * pd) AS outcomes,
  COUNT(CASE WHEN creditsql_outcome = 1 THEN pd END) AS defaults,
  SUM(pd + 0 * creditsql_outcome) AS pd_of_outcomes
{%- endmacro %}

{% macro summed_total(name) -%}
  {% if name in COUNT_COLUMNS %} CAST(SUM({{ name | name }}) AS BIGINT) {% else %} SUM({{ name | name }}) {% endif %}
{%- endmacro %}

{% macro summed_totals(names=TOTAL_COLUMNS) -%}
  {% for name in names %} {{ summed_total(name) }} AS {{ name | name }}{% if not loop.last %},{% endif %} {% endfor %}
{%- endmacro %}

{% macro label_columns(settings) -%}
  CAST({{ settings.horizon }} AS TEXT) AS horizon, CAST({{ settings.labelled_basis }} AS TEXT) AS basis
{%- endmacro %}

{# Over sums: the columns of every summary. #}
{% macro summary_columns() -%}
  {{ summed_totals(["loans", "amount", "ead", "el"]) }},
  SUM(el_of_amounts) / NULLIF(SUM(amount_of_els), 0) AS el_rate,
  SUM(pd_sum) / NULLIF(SUM(pd_loans), 0) AS pd,
  SUM(pd_ead_sum) / NULLIF(SUM(pd_ead), 0) AS pd_by_exposure,
  SUM(lgd_ead_sum) / NULLIF(SUM(lgd_ead), 0) AS lgd,
  {{ summed_totals(["balance", "el_performing", "el_defaulted", "defaulted_loans", "closed_loans", "unscored_loans", "unscored_amount"]) }},
  MAX(horizon) AS horizon,
  MAX(basis) AS basis
{%- endmacro %}
