"""A command as it goes into the digest that names an audit's folder, so that a new key keeps the audit's history.

This is part of version 1 of the state, and never changes: other patterns would send an audit to an empty folder.
"""

import re

_SECRET_NAME = re.compile(
    r"(api[-_]?k[eys]{0,3}|access[-_]?key([-_]id)?|private[-_]key|secret([-_]key)?|passw(or)?d|credentials?|authorization"
    r"|(^|[-_.])(hf|hub|auth|access|api|ms|om|bearer|session)[-_]token|^token)$",
    re.IGNORECASE,
)
_SECRET_VARIABLE = re.compile(r"(^|_)(TOKEN|KEY|SECRET|PASS|AUTH|HEADERS)$")
_IN_URL = r"(?<=://)(?:[^/\s]{1,500}|[^/@\s:]{0,200}:(?!\d+/)[^@\s]{1,300})(?=@)"
_IN_QUERY = r"(?i)([?&][\w-]{0,40}(?:token|key|signature|sig|secret|password|credential)=)[^&\s'\"]+"
_BY_SHAPE = re.compile(r"\b(hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,})|(?:(?<=Bearer )|(?<=: Basic ))[\w.~+/=-]{8,}")
_ASSIGNED = r"""\b(\w{1,80})=('[^']*'|"[^"]*"|[^\s,]*)"""
_AFTER_NAME = (
    r"(?i)"
    r"((?:api[-_]?k[eys]{2,3}|(?:hf|hub|auth|access)[-_]token|secret|password)['\"]?(?:\s{0,9}[=:]\s{0,9}| (?=\S))\[?)"
    r"(?!None\b|null\b|True\b|False\b|['\"]?\$|-)('[^']*'|\"[^\"]*\"|[^\s,)\]}]+)"
)


def without_keys(text: str) -> str:
    text = re.sub(_ASSIGNED, _without_value, text)
    if "://" in text:
        text = re.sub(_IN_QUERY, r"\1***", re.sub(_IN_URL, "***", text))
    return re.sub(_AFTER_NAME, r"\1***", _BY_SHAPE.sub("***", text))


def _without_value(found: re.Match[str]) -> str:
    name, value = found.groups()
    is_named = _SECRET_NAME.search(name) or _SECRET_VARIABLE.search(name)
    is_kept = value.lower() in ("", "0", "1", "true", "false", "none") or value.startswith(("[", '"$', "$"))
    return f"{name}=***" if is_named and not is_kept else found[0]
