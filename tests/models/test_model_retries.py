"""How a pull waits for a busy server."""

import time
from email.utils import formatdate
from itertools import pairwise

import httpx2
import pytest

from booster_cmd_models.download import Busy
from booster_core import Unavailable


class Cancelled(Exception):
    pass


def longest_pause_s(hub):
    return max(later - earlier for earlier, later in pairwise(hub.request_times))


@pytest.mark.parametrize(
    "refusals", [{"api_statuses": [429]}, {"api_statuses": [None, 503]}, {"statuses": [429]}]
)
def test_the_hub_is_left_alone_for_as_long_as_it_asks(refusals, pull, hub, weights):
    vars(hub).update(refusals, error_headers={"Retry-After": 1})
    events = []
    assert pull("acme/tiny", events.append).model.path.read_bytes() == weights
    assert longest_pause_s(hub) >= 1
    assert "waiting 1 s for a busy server" in [event.stage for event in events]


def test_a_catalogs_server_is_left_alone_too(pull, hub, catalog, gguf):
    catalog.publish("toy", gguf())
    hub.statuses, hub.error_headers = [429], {"Retry-After": 1}
    pull("toy")
    assert longest_pause_s(hub) >= 1


@pytest.mark.parametrize("refusing", ["api_statuses", "statuses"])
def test_a_wait_that_is_too_long_is_left_to_the_user(refusing, pull, hub, weights):
    vars(hub).update({refusing: [429]}, error_headers={"Retry-After": 3600})
    with pytest.raises(Unavailable, match=r"429.*HF_TOKEN.*wait 60 minutes.*pull again"):
        pull("acme/tiny")


def test_a_hub_that_stays_busy_is_given_up_on(pull, hub, weights):
    hub.api_statuses = [503] * 50
    with pytest.raises(Unavailable, match="HTTP 503 Service Unavailable; pull again"):
        pull("acme/tiny")
    assert len(hub.request_times) == 3


@pytest.mark.parametrize("refusing", ["api_statuses", "statuses"])
def test_a_wait_can_be_cancelled(refusing, pull, hub, weights):
    vars(hub).update({refusing: [429]}, error_headers={"Retry-After": 300})
    waits = []

    def cancel_in_mid_wait(event):
        if event.stage == "waiting 5 minutes for a busy server":
            waits.append(event)
        if len(waits) == 2:
            raise Cancelled

    with pytest.raises(Cancelled):
        pull("acme/tiny", cancel_in_mid_wait)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "120"}, 120),
        ({"Retry-After": "1.5"}, 2),
        ({"Retry-After": formatdate(1090, usegmt=True), "Date": formatdate(1000, usegmt=True)}, 90),
        ({"Retry-After": "Thu Jan  1 00:01:00 1970", "Date": formatdate(0, usegmt=True)}, 60),
        ({"Retry-After": formatdate(1000, usegmt=True)}, 0),
        ({"RateLimit": '"api";r=0;t=55'}, 56),
        ({"RateLimit": '"api";r=7;t=55'}, 0),
        ({"Retry-After": "-5"}, 0),
        ({"Retry-After": "nan"}, 0),
        ({"Retry-After": "Thu, 99 Jan 99999999999999999999 00:00:00 GMT"}, 0),
        ({}, 0),
    ],
)
def test_each_way_of_asking_for_a_wait_is_read(headers, seconds):
    assert Busy("busy", httpx2.Response(429, headers=headers)).retry_after_s == seconds


def test_a_date_is_read_by_this_machines_clock_if_the_server_gives_none():
    headers = {"Retry-After": formatdate(time.time() + 100, usegmt=True)}
    assert 90 < Busy("busy", httpx2.Response(429, headers=headers)).retry_after_s <= 100
