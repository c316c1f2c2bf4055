"""Every shipped rule as it is written. A row of flag-pairs.toml gets its examples here."""

from msgspec.structs import replace

from envprobe.matrix import releases
from envprobe.matrix.flag_pairs import as_rule_file, flag_pairs
from envprobe.matrix.rule_file import Example, read_rule_file
from envprobe.matrix.rulebook import SHIPPED, rule_paths
from envprobe.support.versions import satisfies

COMMANDS = {
    "vllm": "vllm serve org/model",
    "sglang": "python -m sglang.launch_server --model-path org/model",
    "llamafactory": "llamafactory-cli train run.yaml",
}


def launch_of(pair, arguments, version, fires, partner_installed=False):
    assume = {f"packages.{pair.engine}": version}
    if pair.needs_package:
        assume[f"packages.{pair.needs_package}"] = "1.0" if partner_installed else False
    if pair.engine != "llamafactory":
        return Example(fires, f"{COMMANDS[pair.engine]} {arguments}", assume=assume)
    keys = "".join(f"{word.replace('=', ': ', 1)}\n" for word in ["model_name_or_path=org/model", *arguments.split()])
    return Example(fires, COMMANDS[pair.engine], {"run.yaml": keys}, assume=assume)


def examples_of(pair):
    """It fires in the last release of its range. It does not outside the range, or once the pair is in order."""
    mined = releases.versions(pair.engine)
    inside = [version for version in mined if satisfies(version, pair.releases)]
    before, after = mined[: mined.index(inside[0])], mined[mined.index(inside[-1]) + 1 :]
    if pair.excludes:
        mended = pair.example[: pair.example.index(pair.excludes.partition("=")[0])]
    elif pair.needs:
        flag = releases.release(pair.engine, inside[-1]).flags[pair.needs]
        value = "" if flag.takes == "0" else (flag.choices or ["x"])[0]
        mended = f"{pair.example} {pair.needs} {value}"
    else:
        mended = pair.example
    return (
        launch_of(pair, pair.example, inside[-1], True),
        launch_of(pair, mended, inside[-1], False, partner_installed=True),
        *(launch_of(pair, pair.example, version, False) for version in (*before[-1:], *after[:1])),
    )


FILES = {path: read_rule_file(path) for path in rule_paths(SHIPPED)}
ROWS = [replace(as_rule_file(name, pair), examples=examples_of(pair)) for name, pair in flag_pairs().items()]
WRITTEN = [*FILES.values(), *ROWS]
