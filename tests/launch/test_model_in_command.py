"""The model is found wherever it stands among the flags, by the same parser that judges them."""

import pytest

from envprobe.launch.command import launch_from_text, launch_from_words
from envprobe.matrix import releases
from tests.scenes import check_arguments, write_host, write_model


def switches(package):
    """Each spelling of each flag that takes no value in some release."""
    found = set()
    for version in releases.versions(package):
        for flag in (releases.release(package, version).flags or {}).values():
            found.update((flag.name, *flag.aliases, *flag.negations) if flag.takes == "0" else ())
    return sorted(found)


def test_no_switch_of_any_vllm_release_takes_the_model_for_its_value():
    names = switches("vllm")
    assert len(names) > 200
    lost = [
        name for name in names if launch_from_words(["vllm", "serve", name, "m", "-tp", "2"], local=False).model != "m"
    ]
    assert lost == []


@pytest.mark.parametrize("switch", ["--enforce-eager", "--log-error-stack"])
def test_a_model_after_a_switch_is_judged(envprobe, switch):
    write_host(count=4)
    write_model()
    report = envprobe("check", "--json", *check_arguments(f"vllm serve {switch} org/m -tp 3")).json["reports"][0]
    assert report["launch"]["model"] == "org/m"
    assert "attention-heads-split" in [finding["rule"] for finding in report["findings"]]


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("vllm serve --log_error_stack m", "m"),
        ("vllm serve --enforce m", "m"),
        ("vllm serve --enforce-eager true m", "m"),
        ("vllm serve -tp 2 --dtype=half -O3 m", "m"),
        ("vllm serve --switch-of-tomorrow org/m", "org/m"),
        ("vllm serve --flag-of-tomorrow 5 m", "m"),
        ("vllm serve --flag-of-tomorrow 5", None),
        ("vllm serve --served-model-name a b", None),
        ("python -m sglang.launch_server --model m --tp 2", "m"),
        ("python -m sglang.launch_server --model-p m", "m"),
        ("torchrun --standalone train.py --model_name_or_path m", "m"),
    ],
)
def test_other_ways_to_write_it(command, model):
    assert launch_from_text(command, local=False).model == model
