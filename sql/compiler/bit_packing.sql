{# Packs and unpacks the values of bins. `creditsql/compiler/bit_packing.py` explains the layout. #}
{% from "macros/bins.sql" import assign_bin %}

{% macro bin_value(case, native) -%}
  {{ assign_bin(case.feature, case.binning, case.values, native, case.comments) }}
{%- endmacro %}

{% macro as_bigint(value) -%}
  CAST({{ value }} AS BIGINT)
{%- endmacro %}

{# The bits of a packed column that hold one number. #}
{% macro extract_bits(field) -%}
  {% if field.mask is none %} {{ field.column }}
  {% elif field.shift %} (({{ field.column }} >> {{ field.shift }}) & {{ field.mask }})
  {% else %} ({{ field.column }} & {{ field.mask }})
  {% endif %}
{%- endmacro %}

{# The number itself. #}
{% macro unpack(field) -%}
  {{ extract_bits(field) }} {% if field.base > 0 %} + {{ field.base }} {% elif field.base < 0 %} - {{ -field.base }} {% endif %}
{%- endmacro %}

{% macro bin_number(field) -%}
  CAST({{ unpack(field) }} AS SMALLINT)
{%- endmacro %}
