import pytest

from validation.speed import report


def make_record(peers, set_name="held-out", name="example", **ours):
    peers = {status: {"seconds": seconds, "status": status} for status, seconds in peers.items()}
    return {"set": set_name, "row": "lasso", "name": name, "peers": peers, **ours}


@pytest.mark.parametrize(
    ("peers", "ratio", "is_lower_bound"),
    [
        ({"accurate": 4.0, "stopped": 7.0, "crashed": 0.0, "never accurate": 1.0}, 2.0, False),
        ({"accurate": 4.0, "stopped": 3.0}, 1.5, True),
        ({"timed out": 6.0}, 3.0, True),
        ({"crashed": 0.0}, None, False),
    ],
)
def test_ratio_uses_the_fastest_peer_that_is_or_may_be_accurate(peers, ratio, is_lower_bound):
    comparison = report.compare_with_fastest_peer(make_record(peers, seconds=2.0))
    assert (comparison.ratio, comparison.is_lower_bound) == (ratio, is_lower_bound)


def test_report_counts_a_failure_as_a_loss_and_omits_the_tuning_set(tmp_path):
    records = [
        make_record({"accurate": 1600.0}, seconds=1.0),
        make_record({}, name="refused", failure="UnsupportedError"),
        make_record({"accurate": 1.0}, "tuning", "tuned", seconds=5.0),
    ]
    report.write_report(records, tmp_path)
    text = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "| lasso | 2 (1 failed) | 2 | 4.00 | 0.010 to 1600 | no |" in text
    assert text.count("| refused |") == 2 and "tuned" not in text
