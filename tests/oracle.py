"""An independent reference implementation that scores one loan at a time from the model's JSON.

It shares no code with creditsql. It parses each interval from the bin's label, not from the cuts, and it supports SQL
in the settings only where that is a column name or a number.
"""

import math
import re
from fractions import Fraction

MISSING_MARKERS = {"", "#n/a", "n/a", "na", "nan", "null"}
REASON_COUNT = 4


def score_loan(model, loan):
    """Return the expected outputs. `model` is the parsed model file, and `loan` maps column names to Python values."""
    settings = model["settings"]
    score, pd = _compute_score_and_pd(model, loan)
    rating = None if pd is None else 1 + sum(pd >= cut for cut in model["ratings"]["cuts"])
    is_closed = bool(_evaluate_setting(settings["data"].get("closed"), loan))
    is_in_default = bool(_evaluate_setting(settings["data"].get("in_default"), loan))
    lgd, ead = _compute_lgd(model, loan), _compute_ead(model, loan, is_closed)
    if "lgd" not in settings or "ead" not in settings:
        el = None
    elif is_closed:
        el = 0.0
    else:
        el = _compute_product(1.0 if is_in_default else pd, lgd, ead)
    result = {"score": score, "pd": pd, "rating": rating, "lgd": lgd, "ead": ead, "el": el}
    reasons = _rank_reasons(model, loan)
    for index in range(REASON_COUNT):
        result[f"reason_{index + 1}"] = reasons[index] if index < len(reasons) else None
    return result


def find_bin(feature, value):
    """Return the entry of `feature["bins"]` for `value`. The precedence is missing, special, ordinary, unseen."""
    if feature["binning"]["type"] == "ranges":
        return _find_numeric_bin(feature, value)
    return _find_categorical_bin(feature, value)


def _find_numeric_bin(feature, value):
    bin_by_label = {entry["bin"]: entry for entry in feature["bins"]}
    if _is_missing(value):
        return bin_by_label["Missing"]
    for label, entry in bin_by_label.items():
        if label.startswith("Special: ") and float(label.removeprefix("Special: ")) == float(value):
            return entry
    for label, entry in bin_by_label.items():
        if interval := re.fullmatch(r"\[(\S+), (\S+)\)", label):
            lower, upper = map(float, interval.groups())
            if lower <= float(value) and (float(value) < upper or upper == math.inf):
                return entry
    raise AssertionError(f"no bin of {feature['name']} contains {value}")


def _find_categorical_bin(feature, value):
    bins, binning = feature["bins"], feature["binning"]
    missing_bin, unseen_bin = bins[-2:]
    if _is_missing(value):
        return missing_bin
    key = _normalize_category(value)
    groups = binning["groups"] + [[code] for code in binning["special"]]
    for entry, categories in zip(bins, groups, strict=False):
        if key in map(_normalize_category, categories):
            return entry
    return missing_bin if key in MISSING_MARKERS else unseen_bin


def _normalize_category(value):
    return "".join(letter.lower() if "A" <= letter <= "Z" else letter for letter in str(value).strip(" "))


def _is_missing(value):
    return value is None or value != value


def _evaluate_setting(text, loan):
    if text is None:
        return None
    value = loan[text] if text in loan else float(text)
    return None if _is_missing(value) else float(value)


def _compute_product(*factors):
    return None if None in factors else math.prod(factors)


def _to_probability(log_odds):
    return 1 / (1 + math.exp(-log_odds)) if log_odds > -700 else 0.0


def _compute_score_and_pd(model, loan):
    if "given" in model["settings"]["pd"]:
        pd = _evaluate_setting(model["settings"]["pd"]["given"], loan)
        return (None, None) if pd is None else (_to_score(pd), pd)
    scorecard = model["scorecard"]
    score = sum(find_bin(feature, loan[feature["name"]])["points"] for feature in scorecard["features"])
    return score, _to_probability(_to_log_odds(scorecard["link"], score))


def _to_score(pd):
    """The default scale: 600 at odds of 50 to 1, 20 points to double the odds, and limits of 300 and 850."""
    if pd == 0:
        return 850
    if pd == 1:
        return 300
    score = 600 + 20 * math.log2((1 - pd) / pd / 50)
    return min(max(math.floor(score + 0.5), 300), 850)


def _to_log_odds(link, score):
    if not link["knots"]:
        return (link["offset"] - score) / link["factor"]
    knots_below = [knot for knot in link["knots"] if knot[0] <= score]
    knots_above = [knot for knot in link["knots"] if knot[0] > score]
    if knots_below and knots_above:
        (left_score, left_log_odds), (right_score, right_log_odds) = knots_below[-1], knots_above[0]
        return left_log_odds + (right_log_odds - left_log_odds) * (score - left_score) / (right_score - left_score)
    nearest_score, log_odds = knots_below[-1] if knots_below else knots_above[0]
    return log_odds - (score - nearest_score) / link["factor"]


def _evaluate_regression(regression, loan):
    coefficients = [find_bin(feature, loan[feature["name"]])["coefficient"] for feature in regression["features"]]
    return math.fsum([regression["intercept"], *coefficients])


def _compute_lgd(model, loan):
    settings = model["settings"].get("lgd")
    if settings is None:
        return None
    if "given" in settings:
        return _evaluate_setting(settings["given"], loan)
    recovery = model["recovery"]
    probability = _to_probability(_evaluate_regression(recovery["chance"], loan)) if "chance" in recovery else 1
    return 1 - probability * min(max(_evaluate_regression(recovery["rate"], loan), 0), 1)


def _compute_ead(model, loan, is_closed):
    settings = model["settings"].get("ead")
    if settings is None:
        return None
    if is_closed:
        return 0.0
    exposure = _evaluate_setting(settings.get("given") or settings.get("balance") or settings["amount"], loan)
    if exposure is None:
        return None
    if "given" not in settings and ("limit" in settings or "balance" not in settings):
        ccf = _compute_ccf(model, loan)
        limit = _evaluate_setting(settings.get("limit"), loan)
        if ccf is None or ("limit" in settings and limit is None):
            return None
        exposure = exposure * ccf if limit is None else exposure + ccf * max(limit - exposure, 0)
    return max(exposure, 0.0)


def _compute_ccf(model, loan):
    settings = model["settings"]["ead"]
    if "ccf" in settings:
        return _evaluate_setting(settings["ccf"], loan)
    return max(_evaluate_regression(model["ccf"], loan), 0) if "at_default" in settings else 1


def _rank_reasons(model, loan):
    reason_texts = model["settings"]["pd"]["reasons"]["wording"]
    points_below_reference = {}
    for feature in model.get("scorecard", {}).get("features", []):
        text = reason_texts.get(feature["name"], feature["name"])
        gap = Fraction(str(feature["reference"])) - find_bin(feature, loan[feature["name"]])["points"]
        points_below_reference[text] = points_below_reference.get(text, 0) + gap
    reasons = [text for text, gap in points_below_reference.items() if gap > 0]
    return sorted(reasons, key=lambda text: -points_below_reference[text])
