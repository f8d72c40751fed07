{% macro failed_check_text(texts) -%}
  CASE creditsql_fault {% for text in texts %} WHEN {{ loop.index0 }} THEN {{ text }} {% endfor %} END
{%- endmacro %}
SELECT {{ id }}, as_of,
  {% if checks %}
    {{ failed_check_text(checks | map(attribute="label")) }} AS setting,
    creditsql_fault_value AS gives,
    {{ failed_check_text(checks | map(attribute="limit.rule")) }} AS must,
    {% if checks | selectattr("limit.confirmation") | list %}
      NULLIF({{ failed_check_text(checks | map(attribute="limit.confirmation")) }}, '') AS {{ "unless" | quoted }},
    {% endif %}
  {% endif %}
  pd, lgd, ead
FROM {{ ref("scored_loans") }}
WHERE pd NOT BETWEEN 0 AND 1 OR lgd NOT BETWEEN 0 AND 1 OR ead >= {{ INFINITY }} OR ABS(creditsql_amount) >= {{ INFINITY }}
{% if checks %} OR creditsql_fault IS NOT NULL {% endif %}
