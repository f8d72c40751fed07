{# What all PD models share: calibration, the score of a PD, the rating and the decision. #}
{% from "macros/values.sql" import bounded_probability, clamp, log_odds, piecewise_linear %}

{% macro model_log_odds(calibration) -%}
  {{ log_odds("model_pd" | name, calibration.floor) }}
{%- endmacro %}

{% macro linear_calibration(calibration) -%}
  {{ calibration.intercept }} + {{ calibration.slope }} * model_log_odds
{%- endmacro %}

{% macro extrapolate(knot, slope) -%}
  {{ knot[1] }} + (model_log_odds - {{ knot[0] }}) * {{ slope }}
{%- endmacro %}

{% macro curve_calibration(calibration) -%}
  {{ piecewise_linear(
    "model_log_odds" | name,
    calibration.knots,
    below=extrapolate(calibration.knots[0], calibration.slope),
    above=extrapolate(calibration.knots[-1], calibration.slope),
  ) }}
{%- endmacro %}

{% macro calibrated_pd(calibrated_log_odds) -%}
  CASE WHEN model_pd IS NOT NULL THEN {{ bounded_probability(calibrated_log_odds) }} END
{%- endmacro %}

{% macro unbounded_score(link) -%}
  FLOOR({{ link.offset + 0.5 }} + {{ link.factor }} * LN(1 / {{ clamp("pd" | name, 1e-12, 0.999999999999) }} - 1))
{%- endmacro %}

{% macro clamped_score(score, score_range) -%}
  {{ clamp(score, score_range[0], score_range[1]) }}
{%- endmacro %}

{% macro integer_score(score) -%}
  CAST(CASE WHEN pd IS NOT NULL THEN {{ score }} END AS INT)
{%- endmacro %}

{% macro rating(scale) -%}
  CASE
    {% for cut in scale.cuts %} WHEN pd < {{ cut | threshold }} THEN {{ loop.index }} {% endfor %}
    WHEN pd IS NOT NULL THEN {{ scale.cuts | length + 1 }}
  END
{%- endmacro %}

{% macro rating_label(scale) -%}
  CASE rating {% for label in scale.labels %} WHEN {{ loop.index }} THEN {{ label }} {% endfor %} END
{%- endmacro %}

{% macro decision_by_pd(cutoff) -%}
  CASE WHEN pd <= {{ cutoff | threshold }} THEN 'approve' WHEN pd IS NOT NULL THEN 'decline' END
{%- endmacro %}

{% macro decision_by_score(cutoff) -%}
  CASE WHEN score >= {{ cutoff | threshold }} THEN 'approve' WHEN pd IS NOT NULL THEN 'decline' END
{%- endmacro %}
