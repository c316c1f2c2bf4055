"""Taking the secrets out of a command, and out of the files that it names."""

import re
from collections.abc import Sequence

from envprobe.arguments.grammar import grammar_for_any_release
from envprobe.facts.launch import ASSIGNMENT
from envprobe.launch.words import EDGE, NAME, reference
from envprobe.matrix.engine_spec import engine_spec
from envprobe.support.secrets import MASK, NO_SECRETS, is_secret_name, mask_text, mask_value

_FETCHED_ELSEWHERE = rf"{EDGE}\$({NAME}|\((cat |< ?)[\w./~$-]+\)) ?{EDGE}"
_JSON_MEMBER = r"""(["']([\w.-]{1,80})["']\s{0,9}:\s{0,9})("(?:[^"\\]|\\.)*"|'[^']*'|\[[^\]]*\])"""


def masked_words(words: Sequence[str], engine: str | None) -> list[str]:
    """The same words, with a variable reference wherever there was a secret."""
    result = []
    flag = ""
    position = 0
    for word in words:
        name, equals, value = word.partition("=")
        if word.startswith("-") and re.fullmatch(r"--?[\w.+-]+", name):
            flag = name if is_secret_name(name) and not equals and not _is_switch(name, engine) else ""
            position = 0
            if equals and is_secret_name(name):
                word = f"{name}={_hidden(value, _variable_for(name, engine))}"
            else:
                word = name + equals + _masked_word(value)
        # vLLM takes any number of API keys after one flag.
        elif flag and (position == 0 or "api" in flag):
            position += 1
            word = _hidden(word, _variable_for(flag, engine) + (f"_{position}" if position > 1 else ""))
        else:
            word = _masked_word(word)
        result.append(word)
    secrets = secret_values(words, result)
    return [_without_copies(word, secrets) for word in result]


def _is_switch(name: str, engine: str | None) -> bool:
    """As --allow-credentials is: the word after it is no secret, and may be the model."""
    if engine is None or engine_spec(engine).syntax.style != "server":
        return False
    flag = grammar_for_any_release(engine, None, ()).spellings.get(name.replace("_", "-"))
    return flag is not None and flag.takes == "0"


def secret_values(words: Sequence[str], masked: Sequence[str]) -> set[str]:
    """What masking took out. A variable of an innocent name may hold the same, to pass it on to --api-key."""
    changed = (word for word, safe in zip(words, masked, strict=True) if word != safe)
    return {value for word in changed for value in (word, word.partition("=")[2]) if len(value) > 5}


def _without_copies(word: str, secrets: set[str]) -> str:
    assignment = ASSIGNMENT.fullmatch(word)
    return f"{assignment[1]}={reference(assignment[1])}" if assignment and assignment[2] in secrets else word


def masked_variable(name: str, value: str) -> str:
    return _hidden(value, name.upper()) if is_secret_name(name) else _masked_inside(value)


def masked_document(value: object, key: str = "") -> object:
    """Parsed YAML or JSON without its secrets, and with nothing in it that JSON could not hold."""
    if isinstance(value, dict):
        return {str(name): masked_document(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [masked_document(item, key) for item in value]
    if value is None or isinstance(value, bool):
        return value
    if is_secret_name(key) and str(value).lower() not in NO_SECRETS:
        return MASK
    if isinstance(value, int | float):
        return value
    return _masked_inside(str(value).replace(EDGE, "")).replace(reference("SECRET"), MASK)


def _variable_for(flag: str, engine: str | None) -> str:
    name = flag.lstrip("-").rpartition(".")[2].upper()
    return f"{engine.upper()}_{name}" if engine and not name.startswith("HF") else name


def _hidden(value: str, variable: str) -> str:
    return value if value.lower() in NO_SECRETS or re.fullmatch(_FETCHED_ELSEWHERE, value) else reference(variable)


def _masked_word(word: str) -> str:
    if assignment := ASSIGNMENT.fullmatch(word):
        return f"{assignment[1]}={masked_variable(assignment[1], assignment[2])}"
    return _masked_inside(word)


def _masked_inside(word: str) -> str:
    parts = word.split(EDGE)
    for index, part in enumerate(parts):
        if index % 2:
            parts[index] = f"{EDGE}{part}{EDGE}" if mask_text(part) == part else reference("SECRET")
            continue
        masked = mask_value(re.sub(_JSON_MEMBER, _masked_member, part) if ":" in part else part)
        # A whole command in one word, as after `ssh node`, or a list such as `a=1,api_key=2`.
        if " " in masked or "," in masked:
            masked = masked if masked.lstrip().startswith(("{", "[")) else mask_text(masked)
        if masked != part:
            parts[index] = masked.replace(MASK, reference("SECRET"))
    return "".join(parts)


def _masked_member(member: re.Match[str]) -> str:
    if not is_secret_name(member[2]):
        return member[0]
    return member[1] + (f'["{MASK}"]' if member[3].startswith("[") else f'"{MASK}"')
