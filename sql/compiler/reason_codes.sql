{# The features furthest below their reference points. `creditsql/compiler/reason_codes.py` explains the keys. #}
{% from "compiler/bit_packing.sql" import extract_bits %}
{% from "macros/values.sql" import join_with_commas %}

{% macro reason_key(key, slot_count) -%}
  {{ key.offset }} {% for field in key.points %} - {{ extract_bits(field) }} * {{ slot_count }} {% endfor %}
{%- endmacro %}

{% macro largest_key(codes) -%}
  GREATEST(0 {% for key in codes.keys %} , {{ key.name }} {% endfor %})
{%- endmacro %}

{# The largest key below that of the previous rank. #}
{% macro next_largest_key(codes, rank) -%}
  GREATEST(0
    {% for key in codes.keys %} , CASE WHEN {{ key.name }} < top_key_{{ rank - 1 }} THEN {{ key.name }} ELSE 0 END {% endfor %}
  )
{%- endmacro %}

{% macro slot(codes, rank) -%}
  CASE WHEN top_key_{{ rank }} >= {{ codes.slot_count }} THEN top_key_{{ rank }} & {{ codes.slot_count - 1 }} END
{%- endmacro %}

{% macro reason_text(codes, rank) -%}
  CASE {{ slot(codes, rank) }} {% for text in codes.texts %} WHEN {{ loop.index0 }} THEN {{ text }} {% endfor %} END
{%- endmacro %}

{# DuckDB only. As an ENUM, the text is not copied for each loan. #}
{% macro reason_texts(codes) -%}
  AS_ENUM_LIST({{ join_with_commas(codes.texts) }})
{%- endmacro %}

{% macro reason_text_from_list(codes, rank) -%}
  LIST_EXTRACT(reason_texts, {{ slot(codes, rank) }} + 1)
{%- endmacro %}
