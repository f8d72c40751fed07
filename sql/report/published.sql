{# A published relation: its rows for the date `as_of`, or all its rows if `as_of` is none. #}
SELECT * FROM {{ relation }}
{% if as_of %} WHERE as_of = {{ as_of }} {% endif %}
