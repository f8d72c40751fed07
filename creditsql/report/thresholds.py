"""The thresholds beyond which a finding needs attention. `docs/report.md` states them for the reader."""

# On millions of loans every difference is significant, so a finding must be both significant and material.
SIGNIFICANCE_LEVEL = 0.05
MAX_STANDARD_ERRORS = 2.5
MAX_RELATIVE_ERROR = 0.1  # of a predicted PD, LGD, CCF or EL

MIN_CLASS_LOANS = 30  # of good loans and of bad loans, for a test on one sample
MIN_AUC = 0.6
MAX_PLAUSIBLE_AUC = 0.97
MAX_AUC_DECREASE = 0.03
MIN_CHALLENGER_AUC_GAIN = 0.01

MAX_MSE_EXCESS = 0.05  # relative to the MSE of a constant prediction

DRIFTING_PSI = 0.1
SHIFTED_PSI = 0.25
MIN_PSI_LOANS = 200  # on fewer loans, sampling error alone gives a high PSI

MIN_ADVERSE_IMPACT_RATIO = 0.8  # the four-fifths rule
