"""A rule is passed over for what it needs, or for inputs that did not change. Neither alters any result."""

from itertools import pairwise
from unittest import mock

import pytest
from msgspec.structs import replace

from envprobe.judge import inputs
from envprobe.judge.evaluation import Evaluation
from envprobe.whatif.effective_host import as_seen_by
from envprobe.workflow.knowledge import load_matrix
from tests.harness import ROOT
from tests.rules.examples import build
from tests.rules.shipped import WRITTEN

EVERY = ("error", "warning", "info")


def evaluated(example, matrix, earlier=None):
    host, launch, model = build(example)
    evaluation = Evaluation(as_seen_by(launch, host), launch, model, matrix, earlier)
    return evaluation, ([(f.rule.id, f.severity) for f in evaluation.fired(*EVERY)], evaluation.unchecked())


@pytest.fixture(scope="module")
def matrices():
    matrix = load_matrix()
    return matrix, matrix._replace(rules=tuple(replace(rule, needs=()) for rule in matrix.rules))


@pytest.mark.parametrize("rule", WRITTEN[::8], ids=lambda rule: rule.id)
def test_each_example_is_judged_alike_afresh_and_as_a_what_if_of_the_one_before(envprobe, matrices, rule):
    matrix, without_needs = matrices
    for before, after in pairwise(rule.examples):
        earlier, _ = evaluated(before, matrix)
        assert evaluated(after, matrix, earlier)[1] == evaluated(after, without_needs)[1]


def test_a_fix_is_checked_by_few_rules(envprobe):
    examples = ROOT / "examples"
    with mock.patch.object(inputs, "evaluate", wraps=inputs.evaluate) as evaluate:
        words = [f"--host={examples}/host.json", f"--model-dir={examples}/model", f"-f{examples}/serve.sh"]
        (report,) = envprobe("check", "--json", *words).json["reports"]
    assert report["findings"][0]["fixes"][0]["verified"]
    contexts = [call.args[1] for call in evaluate.call_args_list]
    at_first, *in_what_ifs = map(contexts.count, dict.fromkeys(contexts))
    assert at_first < len(load_matrix().rules) / 3
    assert max(in_what_ifs) < at_first / 3
