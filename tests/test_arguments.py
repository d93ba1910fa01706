import numpy as np
import pytest

from loaderbench.arguments import whole_number


def test_numpy_integers_become_ints():
    assert type(whole_number("size", np.uint8(3))) is int
    assert whole_number("size", 0, least=0, most=0) == 0


@pytest.mark.parametrize("value", [True, np.True_, 2.0, "2", None, 0, -1])
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(ValueError, match=r"size is .*\. Give a whole number, 1 or more\.$"):
        whole_number("size", value)


def test_the_message_gives_the_range_and_the_alternative():
    with pytest.raises(ValueError, match=r"quality is 101\. Give a whole number from 1 to 100, or None\.$"):
        whole_number("quality", 101, most=100, otherwise="None")
