{# One side of one fold, in the user's columns alone. #}
SELECT {% for name in names %}{{ name | quoted }}{% if not loop.last %}, {% endif %}{% endfor %}
FROM {{ loans }}
WHERE
  {% if fold.start is none %} creditsql_sample_hash % {{ fold.count }} {% if is_test %} = {% else %} <> {% endif %} {{ fold.index }}
  {% elif is_test %} creditsql_date >= {{ fold.start }} AND creditsql_date < {{ fold.end }}
  {% else %}
    creditsql_date < {{ fold.train_before }}
    {% if has_outcome_date %} AND creditsql_outcome_date < {{ fold.start }} {% endif %}
  {% endif %}
