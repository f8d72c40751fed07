{# One pass over the loans, grouped by all segments at once. Each segment's totals are summed from the result. #}
{% from "macros/totals.sql" import label_columns, summed_totals, loan_sums %}
WITH combinations AS (
  SELECT
    as_of,
    {% for _, column in segments %} {{ column }} AS creditsql_segment_{{ loop.index }}, {% endfor %}
    {{ loan_sums(settings, has_balance) }}
  FROM {{ ref("scored_loans") }}
  {% if not segments %} WHERE FALSE {% endif %}
  GROUP BY 1 {% for _ in segments %}, {{ loop.index + 1 }} {% endfor %}
)
{% for name, _ in segments or [(none, none)] %}
  SELECT
    as_of,
    CAST({{ name }} AS TEXT) AS segment,
    CAST({% if segments %} creditsql_segment_{{ loop.index }} {% else %} NULL {% endif %} AS TEXT) AS value,
    {{ summed_totals() }},
    {{ label_columns(settings) }}
  FROM combinations
  GROUP BY 1, 2, 3
  {% if not loop.last %} UNION ALL {% endif %}
{% endfor %}
