{# Parses text as each data type. The macros are for DuckDB only, which reads all files and data frames. #}
{% from "macros/values.sql" import join_with_commas %}
{% from "schema/casts.sql" import get_sql_type %}
{% from "schema/exact.sql" import decimal_to_double, exceeds_double %}

{% set TRUE_WORDS = ["true", "t", "yes", "y", "1", "1.0"] %}
{% set FALSE_WORDS = ["false", "f", "no", "n", "0", "0.0"] %}
{% set SPACE = "[\\s\\x{a0}\\x{202f}\\x{2009}]" %}
{% set CURRENCY_CODES = "USD EUR GBP CHF CAD AUD NZD JPY CNY HKD SGD KRW INR IDR MYR THB PHP VND SEK NOK DKK ISK PLN CZK HUF RON BGN UAH RUB TRY ILS AED SAR EGP NGN KES ZAR BRL MXN ARS CLP COP" %}
{% set CURRENCY = "(?:[A-Z]{0,2}\\p{Sc}|(?:" ~ CURRENCY_CODES.replace(" ", "|") ~ ")\\b|(?:kr|Fr|Rs|Rp)\\b\\.?|(?:Ft|lei)\\b|zł|Kč|(?:лв|руб|грн)\\.?|[円元원])" %}
{% set SIGN = "[-+\\x{2212}]" %}
{% set GROUP_SEPARATOR = "[ '\\x{2019}\\x{a0}\\x{202f}\\x{2009}]" %}
{% set EXPONENT = "(?:[eE][-+]?\\d{1,3})?" %}

{# R writes the id 100000 as 1e+05. #}
{% set INTEGER = " *(?:0|-?[1-9]\\d{0,17}|[1-9]e\\+0\\d) *" %}
{% set POINT_ZERO = " *(?:0|-?[1-9]\\d{0,17})\\.0 *" %}
{% set PLAIN_NUMBER = " *[-+]?(?:(?:0|[1-9]\\d{0,17})(?:\\.\\d*)?|\\.\\d+)" ~ EXPONENT ~ " *" %}
{% set ISO_DATE = "\\d{4}-\\d\\d-\\d\\d" %}

{% set DIGIT_RUN = "(?:[.,]?\\d(?:(?:[\\d.,]|" ~ GROUP_SEPARATOR ~ ")*\\d)?\\.?)" ~ EXPONENT %}
{% set FORMATTED_NUMBER = ("^ \\(? " ~ SIGN ~ "? " ~ CURRENCY ~ "? [-(\\x{2212}]? ").replace(" ", SPACE ~ "*")
  ~ DIGIT_RUN
  ~ (" [-)]? (?:%|" ~ CURRENCY ~ ")? [-)]? $").replace(" ", SPACE ~ "*") %}
{# By decimal mark. #}
{% set DIGITS = {
  none: "(?:\\d+|[1-9]\\d{0,2}(?:" ~ GROUP_SEPARATOR ~ "\\d{3})+)" ~ EXPONENT,
  ".": "(?:(?:\\d+|[1-9]\\d{0,2}(?:(?:,|" ~ GROUP_SEPARATOR ~ ")\\d{3})+|[1-9]\\d?(?:,\\d\\d)+,\\d{3})(?:\\.\\d*)?|\\.\\d+)" ~ EXPONENT,
  ",": "(?:(?:\\d+|[1-9]\\d{0,2}(?:(?:\\.|" ~ GROUP_SEPARATOR ~ ")\\d{3})+)(?:,\\d+)?|,\\d+)" ~ EXPONENT,
} %}
{# A number with any other unit: 45 kg, 15k or Q 1000.50. The unit is the first or the second group. #}
{% set QUANTITY = "^ *(?:[-+]?(?:[1-9](?:[\\d.,]|" ~ GROUP_SEPARATOR ~ ")*|0(?:[.,]\\d+)?" ~ SPACE ~ "*)((?:[\\pL°‰]|[%\\p{Sc}] ?[/\\pL])[\\pL\\p{No}/. ]{0,15}?)s?"
  ~ "|(\\pL{1,3})[./]* -?\\d[\\d.,]*[.,]\\d\\d) *$" %}
{% set ACCOUNTING_ZERO = " *(?:\\p{Sc} *-|- *\\p{Sc}) *" %}
{% set INFINITE = "(?i) *[-+]?inf(?:inity)? *" %}

{% macro is_missing(text, missing_pattern) -%}
  REGEXP_FULL_MATCH({{ text }}, {{ missing_pattern }})
{%- endmacro %}

{# The digits without sign, currency, parentheses or per cent sign, or '' if the text is no number. A capture group in
   FORMATTED_NUMBER is ten times slower. The currency is removed first, because it may end in a point, as in kr.100. #}
{% macro extract_digits(text) -%}
  CASE
    WHEN CONTAINS({{ text }}, '(') <> CONTAINS({{ text }}, ')') THEN NULL
    WHEN REGEXP_MATCHES({{ text }}, {{ FORMATTED_NUMBER }})
    THEN REGEXP_EXTRACT(REGEXP_REPLACE({{ text }}, {{ CURRENCY }}, ''), {{ DIGIT_RUN }})
    WHEN {{ text }} IS NOT NULL THEN ''
  END
{%- endmacro %}

{# A plain number as an integer or a decimal, or NULL if that would round it. With an exponent it was written from a
   double, which may have lost the digits of a long number. #}
{% macro parse_exact(text, data_type) -%}
  {% set value %}TRY_CAST({{ text }} AS {{ get_sql_type(data_type) }}){% endset %}
  {% set number %}TRY_CAST({{ text }} AS DOUBLE){% endset %}
  CASE
    WHEN REGEXP_MATCHES(TRIM({{ text }}), {{ DATA_TYPES[data_type].literal_pattern }}) THEN {{ value }}
    WHEN CONTAINS(LOWER({{ text }}), 'e') AND NOT {{ exceeds_double(number) }} AND {{ decimal_to_double(value) }} = {{ number }}
      THEN {{ value }}
  END
{%- endmacro %}

{# A per cent sign becomes an exponent in the text, so that 11.89% is exactly the same double as 0.1189. #}
{% macro parse_formatted_number(text, digits, format) -%}
  CASE
    WHEN REGEXP_FULL_MATCH({{ digits }}, {{ DIGITS[format.decimal_mark] }})
      {% if format.percent is none %} AND NOT CONTAINS({{ text }}, '%')
      {% elif not format.percent_sign_optional %} AND (CONTAINS({{ text }}, '%') OR NOT REGEXP_MATCHES({{ digits }}, '[1-9]'))
      {% endif %}
      AND REGEXP_EXTRACT({{ text }}, {{ CURRENCY }}) IN ({{ join_with_commas([""] + format.currencies | sort) }})
    {% set plain %}
      CASE WHEN REGEXP_MATCHES({{ text }}, '[(\x{2212}]|^\D*-|-\D*$') THEN '-' ELSE '' END
      || REPLACE(REGEXP_REPLACE({{ digits }}, {{ "[^-+\\deE" ~ (format.decimal_mark or "") ~ "]" }}, '', 'g'), ',', '.')
      {% if format.percent == "fraction" %} || CASE WHEN CONTAINS({{ text }}, '%') THEN 'e-2' ELSE '' END {% endif %}
    {% endset %}
    {% set is_exact = DATA_TYPES[format.data_type].is_exact %}
    THEN {% if is_exact %} {{ parse_exact(plain, format.data_type) }} {% else %} TRY_CAST({{ plain }} AS DOUBLE) {% endif %}
    WHEN REGEXP_FULL_MATCH({{ text }}, {{ ACCOUNTING_ZERO }}) THEN 0
    {% if not is_exact %} WHEN REGEXP_FULL_MATCH({{ text }}, {{ INFINITE }}) THEN CAST({{ text }} AS DOUBLE) {% endif %}
  END
{%- endmacro %}

{% macro parse_boolean(text) -%}
  CASE
    WHEN LOWER(TRIM({{ text }})) IN ({{ join_with_commas(TRUE_WORDS) }}) THEN TRUE
    WHEN LOWER(TRIM({{ text }})) IN ({{ join_with_commas(FALSE_WORDS) }}) THEN FALSE
  END
{%- endmacro %}

{# A date without its time of day, and with a hyphen between its fields. A time in UTC is converted to `time_zone`. #}
{% macro normalize_date(text, time_zone=none) -%}
  {% if time_zone %}
    CASE WHEN REGEXP_FULL_MATCH(TRIM({{ text }}), {{ ISO_DATE ~ "[ T][\\d:.]+ ?(?:Z|UTC|\\+00(?::?00)?)" }})
      THEN CAST(CAST(TRY_CAST({{ text }} AS TIMESTAMPTZ) AT TIME ZONE {{ time_zone }} AS DATE) AS TEXT)
      ELSE {{ normalize_date(text) }}
    END
  {% else %}
    REGEXP_REPLACE(REGEXP_REPLACE(TRIM({{ text }}), '[ T:]\d\d?:\d\d[-+:.\d ZAPMUTCapm]*$', ''), '[-/., ]+', '-', 'g')
  {% endif %}
{%- endmacro %}

{% macro has_two_digit_year(date_text) -%}
  REGEXP_FULL_MATCH({{ date_text }}, '(?:\d\d?-\d\d?-|(?:\d\d?-?)?[A-Za-z]{3,9}-?|[A-Za-z]{3,9}-\d\d?-)\d\d')
{%- endmacro %}

{# Two-digit years up to `century_pivots[0]` are 20yy and those after `century_pivots[1]` are 19yy. Any between are NULL. #}
{% macro parse_formatted_date(date_text, day_first, century_pivots) -%}
  {% set formats = ["%d-%m-%Y" if day_first else "%m-%d-%Y", "%b-%Y", "%d-%b-%Y", "%d%b%Y", "%b%Y", "%B-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y", "%m-%Y"] %}
  CAST(CASE
    {% if day_first is none %}
      {# With the order unknown, only a date such as 01/01 can be parsed. #}
      WHEN REGEXP_MATCHES({{ date_text }}, '^\d\d?-\d\d?-')
        AND LTRIM(SPLIT_PART({{ date_text }}, '-', 1), '0') <> LTRIM(SPLIT_PART({{ date_text }}, '-', 2), '0') THEN NULL
    {% endif %}
    WHEN REGEXP_FULL_MATCH({{ date_text }}, '\d{4}-\w+-\d\d?|(?:19|20)\d\d-\d\d')
      THEN TRY_STRPTIME({{ date_text }}, ['%Y-%m-%d', '%Y-%m', '%Y-%b-%d'])
    WHEN REGEXP_FULL_MATCH({{ date_text }}, '(?:19|20)\d{6}|9999\d{4}') THEN TRY_STRPTIME({{ date_text }}, '%Y%m%d')
    WHEN REGEXP_FULL_MATCH({{ date_text }}, '(?:19|20)\d{4}') THEN TRY_STRPTIME({{ date_text }}, '%Y%m')
    WHEN REGEXP_FULL_MATCH({{ date_text }}, '[01]\d(?:19|20)\d\d') THEN TRY_STRPTIME({{ date_text }}, '%m%Y')
    WHEN REGEXP_MATCHES({{ date_text }}, '\D(?:(?:19|20)\d\d|9999)$') THEN TRY_STRPTIME({{ date_text }}, [{{ join_with_commas(formats) }}])
    WHEN {{ has_two_digit_year(date_text) }} THEN TRY_STRPTIME(
      LEFT({{ date_text }}, -2)
      || CASE WHEN RIGHT({{ date_text }}, 2) <= {{ "%02d" % century_pivots[0] }} THEN '20' WHEN RIGHT({{ date_text }}, 2) > {{ "%02d" % century_pivots[1] }} THEN '19' END
      || RIGHT({{ date_text }}, 2),
      [{{ join_with_commas(formats) }}]
    )
  END AS DATE)
{%- endmacro %}

{# The parsers for values in standard notation. Each gives NULL for any other text. #}
{% macro parse_plain(text, parser) -%}
  {% if parser == "integer" %}
    CASE WHEN REGEXP_FULL_MATCH({{ text }}, {{ INTEGER ~ "|" ~ POINT_ZERO }}) THEN CAST({{ text }} AS BIGINT) END
  {% elif parser == "plain" %} TRY_CAST({{ text }} AS DOUBLE)
  {% elif parser == "plain_without_nan" %} NULLIF(TRY_CAST({{ text }} AS DOUBLE), {{ NAN }})
  {% elif parser == "iso" %} CASE WHEN REGEXP_FULL_MATCH({{ text }}, {{ ISO_DATE }}) THEN TRY_CAST({{ text }} AS DATE) END
  {% elif parser == "boolean" %} {{ parse_boolean(text) }}
  {% elif parser == "flag" %} CAST({{ parse_boolean(text) }} AS INT)
  {% endif %}
{%- endmacro %}
