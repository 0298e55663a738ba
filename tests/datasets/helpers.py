from datashield_lint.datasets import checks

DETECTORS = {
    "control_token": checks.control_tokens,
    "invisible_text": checks.invisible_text,
    "duplicate_key": checks.duplicate_keys,
    "empty_reply": checks.empty_replies,
}


def find_flaws(row):
    return [flaw for detect in DETECTORS.values() for flaw in detect(row)]
