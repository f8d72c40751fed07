{# `assign_bin` is the one macro that assigns bins, for fitting, scoring and monitoring. It gives `values[i]` to a loan
   in bin i. `feature` comes from `ColumnScope.bind_feature`, with the same `native`. `comments[i]` labels bin i. #}
{% from "macros/values.sql" import join_with_commas %}
{% set MAX_LIST_LENGTH = 100 %}

{% macro assign_bin(feature, binning, values, native=false, comments=none) -%}
  {% if binning.type == "ranges" %} {{ assign_by_range(feature, binning, values, native, comments) }}
  {% elif native %} {{ assign_by_lookup(feature, binning, values, comments) }}
  {% else %} {{ assign_by_key(feature, binning, values, comments) }}
  {% endif %}
{%- endmacro %}

{% macro bin_value(values, comments, bin) -%}
  {{ values[bin] }}{% if comments %} /* {{ comments[bin] | safe }} */{% endif %}
{%- endmacro %}

{# Many cuts are searched in two levels, `stride` bins at a time. #}
{% macro assign_by_range(feature, binning, values, native, comments) -%}
  {% set count = binning.ordinary_count %}
  {% if count > 16 %} {% set stride = 6 %}
  {% elif native and count > 5 %} {% set stride = count // 2 %}
  {% else %} {% set stride = 1 %}
  {% endif %}
  CASE
    WHEN {{ feature }} IS NULL OR IS_NOT_A_NUMBER({{ feature }}) THEN {{ bin_value(values, comments, binning.missing_index) }}
  {% for code in binning.special %}
    WHEN {{ feature }} = {{ code | threshold }} THEN {{ bin_value(values, comments, count + loop.index0) }}
  {% endfor %}
  {% for bins in range(count - 1) | batch(stride) %}
    {% if loop.last or stride == 1 %} {{ range_clauses(feature, binning, values, comments, bins) }}
    {% else %}
      WHEN {{ is_below_cut(feature, binning, bins[-1]) }}
      THEN CASE {{ range_clauses(feature, binning, values, comments, bins[:-1]) }} ELSE {{ bin_value(values, comments, bins[-1]) }} END
    {% endif %}
  {% endfor %}
    ELSE {{ bin_value(values, comments, count - 1) }}
  END
{%- endmacro %}

{% macro is_below_cut(feature, binning, bin) -%}
  {% set edge = binning.get_displayed_cut(binning.cuts[bin]) %}
  {{ feature }} {% if edge == binning.cuts[bin] %} < {% else %} <= {% endif %} {{ edge | threshold }}
{%- endmacro %}

{% macro range_clauses(feature, binning, values, comments, bins) -%}
  {% for bin in bins %} WHEN {{ is_below_cut(feature, binning, bin) }} THEN {{ bin_value(values, comments, bin) }} {% endfor %}
{%- endmacro %}

{% macro assign_by_key(key, binning, values, comments) -%}
  CASE
    WHEN {{ key }} IS NULL {% if binning.missing_keys %} OR {{ key }} IN ({{ join_with_commas(binning.missing_keys) }}) {% endif %}
    THEN {{ bin_value(values, comments, binning.missing_index) }}
  {% for keys in binning.keys %}
    WHEN {{ key }} IN ({{ join_with_commas(keys) }}) THEN {{ bin_value(values, comments, loop.index0) }}
  {% endfor %}
    ELSE {{ bin_value(values, comments, binning.unseen_index) }}
  END
{%- endmacro %}

{# DuckDB only. Computing a key costs several times as much as a lookup, so the training spellings are tried first. #}
{% macro assign_by_lookup(text, binning, values, comments) -%}
  {% set spellings = binning.bin_by_category %}
  {% set key %}{% if binning.is_plain %}PLAIN_{% endif %}CATEGORY_KEY({{ text }}){% endset %}
  COALESCE(
    {% if binning.exact %} {{ look_up_value(text, binning.bin_by_key, values, comments) }},
    {% else %}
      {% if 0 < spellings | length <= MAX_LIST_LENGTH %} {{ look_up_value(text, spellings, values, comments) }}, {% endif %}
      {{ look_up_value(key, binning.bin_by_key, values) }},
    {% endif %}
    CASE
      WHEN {{ text }} IS NULL THEN {{ bin_value(values, comments, binning.missing_index) }}
      ELSE {{ bin_value(values, comments, binning.unseen_index) }}
    END
  )
{%- endmacro %}

{# A list is searched linearly. An ENUM is a hash table, but a miss is slow. #}
{% macro look_up_value(text, bin_by_text, values, comments=none) -%}
  LIST_EXTRACT(
    [{% for bin in bin_by_text.values() %}{{ values[bin] }}{% if not loop.last %}, {% endif %}{% endfor %}],
    {% if bin_by_text | length <= MAX_LIST_LENGTH %}
      LIST_POSITION(
        [{% for name, bin in bin_by_text.items() %}
          {{ name }}{% if comments %} /* {{ comments[bin] | safe }} */{% endif %}{% if not loop.last %}, {% endif %}
        {% endfor %}],
        {{ text }}
      )
    {% else %} ENUM_POSITION({{ text }}, {{ join_with_commas(bin_by_text) }})
    {% endif %}
  )
{%- endmacro %}
