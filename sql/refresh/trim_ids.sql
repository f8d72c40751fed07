{# The columns `names`, with the outer spaces removed from `trimmed_name`. #}
SELECT
{% for name in names %}
  {% if name == trimmed_name %} TRIM({{ name | quoted }}) AS {% endif %} {{ name | quoted }}{% if not loop.last %},{% endif %}
{% else %} 1 AS no_columns
{% endfor %}
FROM {{ source }}
