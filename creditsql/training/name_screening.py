"""Classifies columns by name: protected attributes, target leaks, ids and origination dates."""

import re

from creditsql.training.exclusions import Exclusion

# Patterns are matched against a name's words, in lower case and joined by spaces.
_PROTECTED_NAME_PATTERNS = {
    "sex": r"sex|gender|(fe)?male|geschlecht|sexe|sexo",
    "marital status": r"marital\w*|marriage|married|(civil|family|personal) ?(status|stat)|famges|familienstand",
    "age": r"age|agegroup|dob|yob|\w*birth\w*|born|alter|edad",
    "race": r"race|racial|ethnic\w*",
    "religion": r"religio\w+",
    "nationality": r"nationality|national origin|citizen\w*|immigra\w+|foreign( ?worker| born)?$|gastarb",
}
_NON_PERSONAL_AGE_PATTERN = (
    r"acc(oun)?t|credit|line|loan|trade\w*|file|vehicle|car|property|house|home|building|asset|firm|company|business|"
    r"oldest|newest|bureau|relationship"
)
_POST_ORIGINATION_PATTERN = (
    r"recover(y|ies|ed)|(charged?|writ(e|ten)) ?off(?! within)|writeoffs?|settlement|hardship|foreclos\w+|repossess\w+|"
    r"(last|latest|next|final) (fico|credit pull|score|pymnt|payment|paid)|total (pymnts?|payments?|rec|received|paid)|"
    r"(pymnts?|payments?|principal|interest|amount|amt|cash) (received|repaid|collected|paid)|(paid|repaid) to date|"
    r"out prncp|pymnt plan|payment plan|deferral|loan status|default (date|flag|amount)|"
    r"(date|balance|exposure) (of|at) default|"
    r"(re)?payments? made|(principal|interest) (balance|overdue)|chg ?off|closed? date|date closed|zero balance|"
    r"sales proceeds|accrued interest|(gross|net) principal loss|customer (principal )?payments|defaulted|"
    r"(current|latest|updated|refreshed) (fico|score|status|dpd|days|debt days|delinquency status|actual upb)|"
    r"(net|realised|realized|actual) loss|lgd|ead"
)
_ID_PATTERN = (
    r"id|uuid|guid|index|unnamed|column ?0|"
    r"(loan|acc(oun)?t|customer|contract|application|row) ?(id|no|nr|num|number|key|ref)"
)
_ORIGINATION_PATTERN = (
    r"issued?|originat\w+|orig|application|applied|disburs\w+|approval|booked|booking|funded|funding|vintage|loan date"
)
_HISTORY_PATTERN = r"prior|previous|past|history|ever"


def is_id_name(name: str) -> bool:
    return _contains_words(name, _ID_PATTERN)


def is_origination_date_name(name: str) -> bool:
    return _contains_words(name, _ORIGINATION_PATTERN) and screen_name(name) is None


def screen_name(name: str) -> Exclusion | None:
    """Return an exclusion if `name` suggests a protected attribute or a target leak."""
    for attribute, pattern in _PROTECTED_NAME_PATTERNS.items():
        if attribute == "age" and _contains_words(name, _NON_PERSONAL_AGE_PATTERN):
            continue
        if _contains_words(name, pattern):
            return Exclusion.from_protected_attribute(attribute)
    if _contains_words(name, _POST_ORIGINATION_PATTERN) and not _contains_words(name, _HISTORY_PATTERN):
        return Exclusion.from_leak("its name suggests that it is known only after origination")
    return None


def _contains_words(name: str, pattern: str) -> bool:
    camel_case_split = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", name)
    words = re.sub(r"[\W_]+", " ", camel_case_split).lower().strip()
    return re.search(rf"\b(?:{pattern})\b", words) is not None
