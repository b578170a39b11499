import pytest

from fraud import detect
from weir.testing import Harness, Output


@pytest.fixture
def cards():
    return Harness(detect, stores={"watches": "json"}, timers=True)


def test_a_large_payment_within_a_minute_of_a_tiny_one_raises_an_alert(cards):
    cards.send("ada", {"cents": 50}, timestamp=0)
    assert cards.send("bob", {"cents": 90_000}, timestamp=1_000) == []
    alert = {"alert": "large payment", "cents": 90_000, "probes": 1}
    assert cards.send("ada", {"cents": 90_000}, timestamp=59_999) == [Output("ada", alert, 59_999)]
    assert cards.send("ada", {"cents": 90_000}, timestamp=60_000) == []


@pytest.mark.parametrize("next_card", ["ada", "bob"])
def test_many_probes_raise_one_alert_when_the_minute_is_over(cards, next_card):
    for timestamp in (0, 1, 2):
        assert cards.send("ada", {"cents": 1}, timestamp) == []
    alerts = cards.send(next_card, {"cents": 500}, timestamp=70_000)
    assert alerts == [Output("ada", {"alert": "many probes", "probes": 3}, 60_000)]
    assert (cards.state("watches", "ada"), cards.timers("ada")) == (None, [])
