{# The row of a summary relation for `as_of`, or without it for the latest date. #}
SELECT * FROM {{ relation }} {% if as_of %} WHERE as_of = {{ as_of }} {% endif %} ORDER BY as_of DESC LIMIT 1
