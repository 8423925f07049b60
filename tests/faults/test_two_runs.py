"""Two runs at once, on one cache and one results folder."""

import signal
from collections import Counter

from support.fixtures import on_docker
from support.tiny_loading import PADDING


def assert_each_was_done_once(rig):
    done = Counter((record.cell.id, record.subject.kind) for record in rig.records())
    assert set(done.values()) == {1}
    assert "skipped" in rig.recovers()
    assert len(rig.records()) == len(done)


def test_they_share_the_cells(rig):
    rig.matrix(tensorflows=2, cudnns=2, scripts=[rig.gated()])
    runs = [rig.start(), rig.start()]
    runs[0].until(lambda: rig.at_gate() == 2)
    rig.open_gate()
    assert all("as another run has found" in run.ends(0) for run in runs)
    assert_each_was_done_once(rig)


@on_docker
def test_they_share_the_images(rig):
    rig.matrix(tensorflows=2, keep="best")
    for run in [rig.start(), rig.start()]:
        assert run.ends(0).count("(loads; not run on a GPU)") == 2
    assert_each_was_done_once(rig)


def test_one_takes_over_the_cell_of_the_other_when_that_is_killed(rig):
    first = rig.matrix(scripts=[rig.gated()]).start()
    first.until(rig.at_gate)
    second = rig.start()
    second.until(lambda: "without a GPU" in second.said)
    assert rig.phases(first) == {"probe"}  # it is not taken for a leftover
    first.signal(signal.SIGKILL)
    second.until(lambda: rig.at_gate() == 2)
    rig.open_gate()
    second.ends(0)
    assert_each_was_done_once(rig)


def test_they_take_turns_on_a_budget_that_holds_one_tensorflow(rig):
    budget = f"--max-disk={1000 + 1.8 * PADDING / 1e6}MB"
    rig.matrix(tensorflows=3, scripts=[rig.gated()])
    rig.command("clean", "--keep-images", "--engine=docker").ends(0, 3)
    first = rig.start(budget)
    first.until(rig.at_gate)
    second = rig.start(budget)
    second.until(lambda: "waiting for disk" in second.said)
    rig.open_gate()
    first.ends(0), second.ends(0)
    assert_each_was_done_once(rig)
