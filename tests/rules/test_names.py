"""The registry of the names that rules may use."""

import inspect

import pytest

from envprobe.rules.registry import locations, registered
from scripts import write_names_page
from tests.harness import ROOT


def test_no_released_name_is_gone():
    released = [line.split() for line in (ROOT / "tests/data/released-rule-names.txt").read_text().splitlines()]
    assert len(released) > 300
    assert [name for kind, name in released if name not in locations(kind)] == []


@pytest.mark.parametrize("kind", ["derived", "check", "search"])
def test_each_name_leads_to_a_function_of_the_context(kind):
    for name in locations(kind):
        assert next(iter(inspect.signature(registered(kind, name)).parameters)) == "context", name


def test_each_fact_is_explained():
    assert [name for name in locations("derived") if not registered("derived", name).__doc__] == []


def test_the_page_of_facts_is_current():
    assert write_names_page.PAGE.read_text() == write_names_page.page(), "run make docs"
