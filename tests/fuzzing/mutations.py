"""Ways to damage a value, a text or a command. Each takes its chances from a `random.Random`."""

import contextlib
import copy
import functools
import json
import re

from envprobe.facts.errors import InputError
from envprobe.importers.saved import host_in
from tests.harness import ROOT

NUMBERS = [0, 1, 2, 3, 7, 64, 1000, 65536, 999_999_999, 2**31, 2**63 - 1, 10**30, 10**400, -1, -(2**40)]
FRACTIONS = [0.0, 0.5, -0.5, 1e-300, 1e308, float("inf"), float("nan")]
TEXTS = [
    *("", " ", "x", "N/A", "unknown", "0", "1", "-1", "8", "8.", "8.x", "1.2.3.4.5", "1!2", "v1", "99.9", "0.0.1"),
    *("9" * 30, "9" * 5000, "\u00b2", "\u0663.\u0660", "1e999", "nan", "inf", "a,b", "0,0", ",", "*", "{}", "[]"),
    *("{x}", "%s", "re:(a+)+$", "re:(.*.*)*x", "re:[", "re:" + ".?" * 40 + "x", "\x1b[2J", "\ud800", "a\nb", "a\0b"),
    *("../..", "/dev/zero", "sm_", "NV", "auto", "None", "2.7.1+cu", "0.11.0.dev", '{"a": null}', "[[]]"),
]
PIECES = [
    *"\n\t \\\"'`$(){}[]<>|&;:=#*!-,.%@~\0\x1b\r\u00a0\u00b2",
    *("${", "$(", "$((", "<<E\n", "\\\n", "&a ", "*a", "<<: ", "!!set ", "!!binary ", "- ", "? ", "---\n", "```\n"),
    *("null", "true", "[]", "{}", "2026-13-45", "1e999", "9" * 30, "9" * 5000, "a" * 20_000, " " * 20_000, "(" * 2000),
]


def places(value):
    """Every (container, key) in parsed JSON. Only the start of a long list counts, so that it does not take over."""
    keys = list(value)[:80] if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def absurd(chance, value):
    """Mostly of the same type, since a value of another type is often refused at the door."""
    if value is None or chance.random() < 0.2:
        pools = [NUMBERS, FRACTIONS, TEXTS, [None, True, False, [], {}, [None], [[]], [{}], {"a": {}}, [0, 0], [value]]]
        return copy.deepcopy(chance.choice(chance.choice(pools)))
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return chance.choice([[], value[1:], value[:1], value * 2, value[:1] * 2000])
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if chance.random() < 0.5}
    return chance.choice(TEXTS if isinstance(value, str) else NUMBERS + FRACTIONS * isinstance(value, float))


def damaged_value(chance, document, most=6, accepts=lambda document: True):
    """A change is taken back if the reader `accepts` the document no longer, so that the others get past it."""
    document = copy.deepcopy(document)
    for _ in range(chance.randint(1, most)):
        if found := list(places(document)):
            container, key = chance.choice(found)
            before, container[key] = container[key], absurd(chance, container[key])
            if not accepts(document):
                container[key] = before
    return document


def damaged_text(chance, text):
    for _ in range(chance.randint(1, 4)):
        words = [match.span() for match in re.finditer(r"\d+|[^\W\d]+", text)] or [(0, 0)]
        (start, end), lines = chance.choice(words), text.split("\n")
        match chance.randrange(6):
            case 0:
                text = text[:start] + chance.choice(TEXTS) + text[end:]
            case 1:
                text = text[:start] + chance.choice(PIECES) + text[chance.choice([start, end]) :]
            case 2:
                text = text[:start] + text[start + chance.randint(1, 200) :]
            case 3:
                lines.insert(chance.randrange(len(lines)), chance.choice(lines))
                text = "\n".join(lines)
            case 4:
                line_end = text.find("\n", end)
                text = text[:start] + chance.choice(PIECES) + (text[line_end:] if line_end > 0 else "")
            case _:
                text = text[:end] + chance.choice(PIECES) + text[end:]
    return text


def absurd_word(chance):
    """Anything that an argument can hold."""
    return (
        str(chance.choice(chance.choice([NUMBERS, NUMBERS, FRACTIONS, TEXTS]))).replace("\0", "").replace("\ud800", "")
    )


def damaged_host(chance, document):
    return damaged_value(chance, document, 40, _is_host)


def _is_host(document):
    with contextlib.suppress(InputError):
        return host_in(document, "")


def damaged_config(chance, document):
    document = copy.deepcopy(document)
    if chance.random() < 0.5:
        table = chance.choice([document, *(it[key] for it, key in places(document) if isinstance(it[key], dict))])
        table |= {key: absurd(chance, None) for key in chance.sample(known_words(r"[a-z]+(?:_[a-z]+)+"), 30)}
    return damaged_value(chance, document)


def damaged_command(chance, words):
    command = list(words)
    for _ in range(chance.randint(1, 8)):
        match chance.randrange(9):
            case 0:
                command[chance.randrange(len(command))] = absurd_word(chance)
            case 1 | 5 | 6:
                command.insert(0, f"{chance.choice(known_words('[A-Z]+(?:_[A-Z0-9]+)+'))}={absurd_word(chance)}")
            case 2:
                command += [chance.choice(["-tp", "-pp", "-dp", "--max-model-len", "--nnodes"]), absurd_word(chance)]
            case 3:
                members = {key: absurd(chance, None) for key in chance.sample(known_words("[a-z_]+"), 100)}
                command += [
                    chance.choice(known_words("--[a-z-]+-(?:config|overrides|scaling|args)")),
                    json.dumps(members),
                ]
            case _:
                command += [chance.choice(known_words("--[a-z-]+")), absurd_word(chance)]
    return command


def facts_of(value, prefix=""):
    """Every (path, container, key) of a host document."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield f"{prefix}{key}", value, key
        yield from facts_of(value[key], f"{prefix}{key}.")


@functools.cache
def known_words(pattern):
    """The names of this form that rules and checks quote: the flags, keys and variables that matter."""
    judging = ("arguments", "structure", "rules", "subjects", "engines", "checks", "whatif", "judge", "search")
    paths = [path for package in judging for path in ROOT.glob(f"envprobe/{package}/**/*.py")]
    paths += ROOT.glob("matrix/[!r]*.toml")
    paths += [
        *ROOT.glob("matrix/rules/*/*.toml"),
        ROOT / "matrix/flag-pairs.toml",
        *ROOT.glob("matrix/engines/**/*.toml"),
    ]
    return sorted({word for path in paths for word in re.findall(f'"({pattern})"', path.read_text())})
