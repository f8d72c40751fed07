{# The columns of each section's totals and summaries. A ratio covers only the loans that have a result.
   `summed_columns` are the section's output columns with aggregation="sum", apart from its headline amount. #}

{# Over loans. A column that the settings disable is NULL. #}
{% macro loan_sums(summed_columns, settings) -%}
  {% for column in summed_columns %}
    {% if column.is_enabled(settings) %} SUM({{ (column.stored_as or column.name) | name }}) {% else %} CAST(NULL AS DOUBLE) {% endif %}
    AS {{ column.name | name }},
  {% endfor %}
{%- endmacro %}

{# Over stored totals, like the macros below. #}
{% macro total_sums(summed_columns) -%}
  {% for column in summed_columns %} SUM({{ column.name | name }}) AS {{ column.name | name }}, {% endfor %}
{%- endmacro %}

{% macro provision_columns(summed_columns) -%}
  CAST(SUM(loans) AS BIGINT) AS loans,
  SUM(exposure) AS exposure,
  SUM(ecl) AS ecl,
  SUM(ecl) / NULLIF(SUM(covered_exposure), 0) AS coverage,
  {{ total_sums(summed_columns) }}
  CAST(SUM(unscored_loans) AS BIGINT) AS unscored_loans,
  SUM(exposure) - COALESCE(SUM(covered_exposure), 0) AS unscored_exposure,
  MAX(standard) AS standard
{%- endmacro %}

{% macro capital_columns(summed_columns) -%}
  CAST(SUM(loans) AS BIGINT) AS loans,
  SUM(exposure) AS exposure,
  SUM(rwa) AS rwa,
  SUM(rwa) / NULLIF(SUM(covered_exposure), 0) AS risk_weight,
  SUM(capital) AS capital,
  {{ total_sums(summed_columns) }}
  CAST(SUM(unscored_loans) AS BIGINT) AS unscored_loans,
  SUM(exposure) - COALESCE(SUM(covered_exposure), 0) AS unscored_exposure,
  MAX(rwa_basis) AS rwa_basis
{%- endmacro %}

{% macro pricing_columns(summed_columns) -%}
  CAST(SUM(loans) AS BIGINT) AS loans,
  SUM(balance) AS balance,
  SUM(break_even_rate_sum) / NULLIF(SUM(priced_balance), 0) AS break_even_rate,
  SUM(target_rate_sum) / NULLIF(SUM(priced_balance), 0) AS target_rate,
  SUM(interest_rate_sum) / NULLIF(SUM(priced_balance), 0) AS interest_rate,
  CAST(SUM(below_break_even) AS BIGINT) AS below_break_even,
  CAST(SUM(below_target) AS BIGINT) AS below_target,
  {{ total_sums(summed_columns) }}
  CAST(SUM(unscored_loans) AS BIGINT) AS unscored_loans
{%- endmacro %}
