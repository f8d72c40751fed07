{# `columns` are (name, header, whether it is text). `creditsql/scoring/csv_output.py` defines the patterns. #}
SELECT
{% for name, header, is_text in columns %}
  {% if is_text %}
    {% set text %}CAST({{ name | quoted }} AS TEXT){% endset %}
    CASE WHEN REGEXP_MATCHES({{ text }}, {{ formula_pattern }}) AND NOT REGEXP_FULL_MATCH({{ text }}, {{ number_pattern }})
    THEN {{ text_prefix }} || {{ text }} ELSE {{ text }} END
  {% else %} {{ name | quoted }}
  {% endif %} AS {{ header | quoted }}{% if not loop.last %},{% endif %}
{% endfor %}
FROM {{ scores }}
