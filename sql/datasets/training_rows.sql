{# The CTEs with which every query over the training loans starts. `history` is a `TrainingQuery`. #}
{% from "datasets/hashes.sql" import PRIME, hash_first_id, hash_row %}
{% from "datasets/outcome.sql" import parse_observed_outcome %}
{% from "datasets/targets.sql" import compute_target_value, compute_target_weight %}
{% from "macros/input_ctes.sql" import input_ctes %}
{% from "macros/values.sql" import flag, number %}

{# Defines `outcomes`: the selected loans, with `defaulted`, `loan_weight` and `row_hash`.
   Then defines `training_loans`, which adds `split_hash`, `held_out` and `sample_hash`.
   Two rounds of squaring modulo PRIME turn serial ids into uniform hashes. Changing them changes every holdout. #}
{% macro define_training_ctes(query) -%}
  {{ input_ctes(query.scope, query.source) }},
  outcomes AS (
    SELECT *,
      {{ parse_observed_outcome(query.default, query.observed) }} AS defaulted,
      {{ number(query.weight) if query.weight else 1.0 }} AS loan_weight,
      {{ hash_first_id(query.id_columns) if query.id_columns else hash_row(query.hashed_columns) }} AS row_hash
    FROM loan_features
    {% if query.where %} WHERE {{ flag(query.where) }} {% endif %}
  ),
  seeded AS (
    SELECT *, (row_hash * 1583458089 + 40692
      {% if query.spread_duplicates %}
        {# Identical rows would otherwise all fall on one side of the split. #}
        + 784588716 * ROW_NUMBER() OVER (
          PARTITION BY row_hash ORDER BY 1 + defaulted {% for column, _, _ in query.hashed_columns %}, {{ column }}{% endfor %}
        )
      {% endif %}) % {{ PRIME }} AS seed_0
    FROM outcomes
  ),
  mixed_once AS (SELECT *, (seed_0 * seed_0 + 1103515245) % {{ PRIME }} AS seed_1 FROM seeded),
  mixed_twice AS (SELECT *, (seed_1 * seed_1 + seed_0) % {{ PRIME }} AS split_hash FROM mixed_once),
  training_loans AS (
    SELECT *,
      {% if query.holdout %} split_hash < {{ (query.holdout * PRIME) | int }} {% else %} FALSE {% endif %} AS held_out,
      (split_hash * split_hash + seed_1) % {{ PRIME }} AS sample_hash
    FROM mixed_twice
  )
{%- endmacro %}

{# Also defines `targets`: the loans that are eligible for one model, with `target_value` and `target_weight`.
   Then defines `fitted_loans`: those whose target is finite. LGD and EAD are fitted on defaulted loans only. #}
{% macro define_target_ctes(query, target) -%}
  {% set is_loss_target = target.name != "default" %}
  {{ define_training_ctes(query) }},
  target_inputs AS (
    SELECT * {% for name, expression in target.terms.items() %}, {{ number(expression) }} AS {{ name | name }} {% endfor %}
    FROM training_loans
    WHERE {% if is_loss_target %} defaulted = 1 {% else %} defaulted >= 0 {% endif %} AND loan_weight > 0
  ),
  targets AS (
    SELECT *, {{ compute_target_value(target) }} AS target_value, {{ compute_target_weight(target) }} AS target_weight
    FROM target_inputs
  ),
  fitted_loans AS (
    SELECT * FROM targets
    {% if is_loss_target %} WHERE ABS(target_value) < {{ INFINITY }} {% endif %}
  )
{%- endmacro %}
