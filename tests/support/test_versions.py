"""A range says which code is present, which is not quite what it would say to an installer."""

import pytest

from envprobe.support.versions import satisfies


@pytest.mark.parametrize(
    ("version", "specifier", "inside"),
    [
        ("4.49.0.dev0", ">=4.49", True),
        ("4.49.0rc1", "<4.49", False),
        ("2.7.1+cu128", "==2.7.1", True),
        ("2.7.1", "==2.7.1+cu128", True),
        ("0.4.0rc3", "==0.4.0rc3", True),
        ("0.8.5.post1", ">0.8.5", True),
        ("0.8.5", ">0.8.5", False),
        ("0.8.5.post1", "<=0.8.5", False),
        ("0.9.2", ">=0.7,<0.8 || ==0.9.*", True),
        ("0.8.0", ">=0.7,<0.8 || ==0.9.*", False),
        ("0.9.1", ">=0.9.*", True),
        ("580.65.06", ">=580.65.6", True),
        ("1.0", "", True),
    ],
)
def test_ranges(version, specifier, inside):
    assert satisfies(version, specifier) is inside


@pytest.mark.parametrize("specifier", ["0.9", "=>0.9", ">=0.9 | <0.5", ">=new"])
def test_other_text_is_no_range(specifier):
    with pytest.raises(ValueError, match="is not a version range"):
        satisfies("1.0", specifier)
