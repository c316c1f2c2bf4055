"""Recognising secrets, so that readers can mask them on the way in."""

import re

MASK = "***"
# Switches such as HF_HUB_DISABLE_IMPLICIT_TOKEN=1 and --allow-credentials=true only have a secret's name.
NO_SECRETS = ("", "0", "1", "true", "false")
# argparse also takes --api-k for --api-key, and --api-kye is meant as it.
# "token" alone would take --max-num-batched-tokens and --tokenizer, so it has to end the name.
_SECRET_NAME = re.compile(
    r"(api[-_]?k[eys]{0,3}|access[-_]?key([-_]id)?|private[-_]key|secret([-_]key)?|passw(or)?d|credentials?|authorization"
    r"|(^|[-_.])(hf|hub|auth|access|api|ms|om|bearer|session)[-_]token|^token)$",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(r"(^|_)(TOKEN|KEY|SECRET|PASS|AUTH|HEADERS)$")
# Those that few runs need are left for `re` to compile on first use.
_IN_URL = r"(?<=://)(?:[^/\s]{1,500}|[^/@\s:]{0,200}:(?!\d+/)[^@\s]{1,300})(?=@)"
_IN_QUERY = r"(?i)([?&][\w-]{0,40}(?:token|key|signature|sig|secret|password|credential)=)[^&\s'\"]+"
_BY_SHAPE = re.compile(r"\b(hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,})|(?:(?<=Bearer )|(?<=: Basic ))[\w.~+/=-]{8,}")
_ASSIGNED = r"""\b(\w{1,80})=('[^']*'|"[^"]*"|[^\s,]*)"""
_AFTER_NAME = (
    r"(?i)"
    r"((?:api[-_]?k[eys]{2,3}|(?:hf|hub|auth|access)[-_]token|secret|password)['\"]?(?:\s{0,9}[=:]\s{0,9}| (?=\S))\[?)"
    r"(?!None\b|null\b|True\b|False\b|['\"]?\$|-)('[^']*'|\"[^\"]*\"|[^\s,)\]}]+)"
)


def is_secret_name(name: str) -> bool:
    """Whether a flag, key or variable of this name holds a secret."""
    return bool(_SECRET_NAME.search(name.lstrip("-")) or _SECRET_VARIABLE.search(name))


def mask_value(text: str) -> str:
    """A value without the credentials in its URLs, and without anything shaped like a token."""
    if "://" in text:
        text = re.sub(_IN_QUERY, rf"\1{MASK}", re.sub(_IN_URL, MASK, text))
    return _BY_SHAPE.sub(MASK, text)


def mask_text(text: str) -> str:
    """Free text, such as a log line, without the values that follow a secret's name either."""
    text = re.sub(_ASSIGNED, _masked_assignment, text) if "=" in text else text
    return re.sub(_AFTER_NAME, rf"\1{MASK}", mask_value(text))


def _masked_assignment(found: re.Match[str]) -> str:
    name, value = found.groups()
    if is_secret_name(name) and value.lower() not in (*NO_SECRETS, "none") and not value.startswith(("[", '"$', "$")):
        return f"{name}={MASK}"
    return found[0]


def mask_variable(name: str, value: str) -> str:
    return MASK if value and is_secret_name(name) else mask_text(value)
