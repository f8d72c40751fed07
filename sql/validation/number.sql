{% from "macros/values.sql" import number %}
{{ number(term) }}
