{% from "macros/values.sql" import join_with_commas %}
SELECT * FROM {{ source }}
WHERE {% if dates %} creditsql_as_of IN ({{ join_with_commas(dates) }}) {% else %} FALSE {% endif %}
