{# LGD, EAD and expected loss. A missing amount, limit or user-supplied value gives NULL. #}
{% from "compiler/bit_packing.sql" import unpack %}
{% from "macros/limits.sql" import is_within %}
{% from "macros/values.sql" import clamp, probability %}

{# `total` is the sum of the coefficients, as an integer in units of their last decimal. A constant model has none. #}
{% macro linear_predictor(regression, total) -%}
  {{ regression.intercept }}{% if total %} + ({{ unpack(total) }}) / {{ 10.0 ** regression.decimals }}{% endif %}
{%- endmacro %}

{% macro recovery_chance(log_odds) -%}
  {{ probability(log_odds) }}
{%- endmacro %}

{% macro recovery_rate(prediction) -%}
  {{ clamp(prediction, 0, 1) }}
{%- endmacro %}

{% macro fitted_lgd() -%}
  1 - recovery_chance * recovery_rate
{%- endmacro %}

{# The credit conversion factor. #}
{% macro ccf(prediction) -%}
  GREATEST({{ prediction }}, 0)
{%- endmacro %}

{% macro term_exposure(factor) -%}
  drawn * {{ factor }}
{%- endmacro %}

{% macro revolving_exposure(factor) -%}
  drawn + {{ factor }} * CASE WHEN credit_limit < drawn THEN 0 ELSE credit_limit - drawn END
{%- endmacro %}

{% macro null_if_out_of_range(value, terms) -%}
  CASE
    WHEN {% for term in terms %} NOT ({{ is_within(term.name | name, term.limit) }}) {% if not loop.last %} OR {% endif %} {% endfor %}
    THEN NULL ELSE {{ value }}
  END
{%- endmacro %}

{# A closed loan or a credit balance has no exposure. #}
{% macro open_exposure(amount, has_closed) -%}
  CASE WHEN {% if has_closed %} closed OR {% endif %} {{ amount }} < 0 THEN 0 ELSE {{ amount }} END
{%- endmacro %}

{% macro expected_loss(pd) -%}
  {{ pd }} * lgd * ead
{%- endmacro %}

{% macro expected_loss_by_status(performing_loss, has_closed, has_default) -%}
  CASE
    {% if has_closed %} WHEN closed THEN 0 {% endif %}
    {% if has_default %} WHEN in_default THEN lgd * ead {% endif %}
    ELSE {{ performing_loss }}
  END
{%- endmacro %}
