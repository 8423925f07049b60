"""Runs that the cluster lets through. A tiny TensorFlow cannot be imported, so its cell fails."""

import json
import random
import signal

import pytest

from support.kubernetes_cluster import until
from support.kubernetes_node import NAME
from support.kubernetes_site import CARD, NAMESPACE, PRODUCT, RELEASES, VERSION, labels_of
from support.records import make_record
from support.registry import PASSWORD, USER
from support.tiny import matrix_of
from tfmatrix.records.hosts import host_token
from tfmatrix.records.store import write_record

TINY = ("fail", "load", "python-deps")


def verdicts(command):
    return [(record.status, record.stage, record.cause) for record in command.records]


def test_a_cell_runs_by_digest_and_is_then_skipped(run, team, registry, dockerd):
    team.hold()
    first = run()
    (pod,) = first.until("a pod", lambda: team.pods("Running"))
    team.release()
    (record,) = first.ends().records
    assert verdicts(first) == [TINY]
    assert "this one is tiny" in record.message
    assert (record.target.gpu, record.target.driver) == (CARD.name, VERSION)
    assert (record.subject.engine, record.subject.kind) == ("kubernetes", "image")
    assert record.host == host_token(NAME)

    (container,), image_id = pod["spec"]["containers"], record.subject.image_id
    assert container["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    digest = registry.digests()[f"candidate-{record.cell.id}-{image_id[7:19]}"]
    assert container["image"] == f"{registry.repository}@{digest}"
    assert pod["status"]["containerStatuses"][0]["imageID"] == container["image"]
    assert registry.ask("GET", f"manifests/{digest}").json()["config"]["digest"] == image_id
    assert all(tag.startswith("candidate-") for tag in registry.digests())
    assert dockerd.client.images.get(record.subject.image).id == image_id
    assert not [tag for tag in dockerd.tags() if "candidate" in tag]
    assert team.jobs() == []
    until("its pod to go", lambda: not team.pods())

    made, second = team.jobs_made(), run().ends()
    assert "Unchanged, so skipped: 1" in second.said
    assert CARD.name in second.said
    assert (second.records, team.jobs_made()) == ([record], made)


def test_publish_takes_the_image_that_ran(run, tfmatrix, registry, dockerd, tmp_path):
    """Also once it is pulled back. Nothing can pass here, so the pass is made up."""
    (record,) = run().ends().records
    cell, image_id = record.cell.id, record.subject.image_id
    candidate = f"candidate-{cell}-{image_id[7:19]}"
    dockerd.client.images.remove(image_id, force=True)
    login = {"username": USER, "password": PASSWORD}
    dockerd.client.images.pull(registry.repository, candidate, auth_config=login)
    made_up = make_record("pass", cell=record.cell, subject=record.subject)
    write_record(tmp_path / "made-up", made_up)
    elsewhere = f"{registry.host}/published"
    said = tfmatrix("publish", "--results=made-up", "--registry", elsewhere).ends().said
    assert f"{record.subject.fingerprint} ({registry.digests()[candidate]})" in said
    dockerd.client.images.remove(image_id, force=True)


def test_the_pod_is_unprivileged_and_noise_costs_no_event(run, team):
    team.order(
        "import shutil, sys\n"
        "for _ in range(200_000): print('x' * 100), print('y' * 100, file=sys.stderr)\n"
        "token = os.path.exists('/var/run/secrets/kubernetes.io')\n"
        "raise ImportError(f'{os.getuid()} {token} {shutil.disk_usage(\"/dev/shm\").total}')"
    )
    (record,) = run().ends().records
    assert f"65532 False {1 << 30}" in record.message
    assert len({probe.name for probe in record.probes}) == len(record.probes) > 10


def test_the_largest_script_reaches_the_pod_and_foreign_images_do_not(run, team, tmp_path):
    (tmp_path / "train.py").write_text(f"# {random.Random(0).randbytes(110_000).hex()}\n")
    mine = matrix_of(tmp_path, RELEASES[0]).rename(tmp_path / "mine.yaml")
    mine.write_text(f"{mine.read_text()}probes: [train.py]\nimages: [team/trainer:7]\n")
    team.order("raise ImportError(os.path.getsize('work/train.script.py'))")
    command = run("-m", mine).ends()
    (record,) = command.records
    assert (record.scripts, "220003" in record.message) == (("train",), True)
    assert "`images` are left out" in command.said


@pytest.mark.parametrize(("ending", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_restarted_command_picks_up_its_jobs(run, team, dockerd, ending, code):
    """After Ctrl-C they are still running. After the kill they have ended, and need no image."""
    team.change_node(labels_of(), gpus=2)
    team.hold()
    first = run(versions=RELEASES[:2])
    first.until("two pods", lambda: len(team.pods("Running")) == 2)
    ran = {job["metadata"]["annotations"]["tfmatrix/image-id"] for job in team.jobs()}
    first.process.send_signal(ending)
    assert first.ends(code).records == []
    made = team.jobs_made()
    if ending == signal.SIGKILL:
        team.release()
        until("both to end", lambda: len(team.pods("Succeeded")) == 2)
        for image in ran:
            dockerd.client.images.remove(image, force=True)
    else:
        assert "Left in the cluster: 2 Jobs" in first.said
    second = run(versions=RELEASES[:2])
    if ending == signal.SIGINT:
        second.until("the probes' progress", lambda: "probe libraries: running" in second.said)
        team.release()
    assert verdicts(second.ends()) == [TINY, TINY]
    assert "Picking up 2 Jobs" in second.said
    assert {record.subject.image_id for record in second.records} == ran
    assert (team.jobs_made(), team.jobs()) == (made, [])
    if ending == signal.SIGKILL:
        assert not [tag for tag in dockerd.tags() if RELEASES[0] in tag or RELEASES[1] in tag]


def test_two_commands_on_one_folder_share_a_job_and_another_folder_gets_its_own(run, team):
    team.hold()
    first = run()
    first.until("a pod", lambda: team.pods("Running"))
    made, second, colleague = team.jobs_made(), run(), run("--results=theirs")
    second.until("it to find the Job", lambda: "Picking up 1 Job" in second.said)
    colleague.until("a second Job", lambda: len(team.jobs()) == 2)
    team.release()
    for command in (first, second, colleague):
        assert "Left in the cluster" not in command.ends().said
    assert (verdicts(first), team.jobs_made(), team.jobs()) == ([TINY], made + 1, [])


def test_parallelism_is_kept_and_waiting_behind_ones_own_jobs_is_no_fault(run, team):
    team.hold()
    command = run("--parallelism=2", "--pending-timeout=45", versions=RELEASES)
    command.until("two Jobs", lambda: len(team.jobs()) == 2 and team.pods("Running"))
    with pytest.raises(TimeoutError):
        command.until("a third Job, or an error", lambda: team.jobs()[2:] or command.records, 50)
    assert len(team.pods("Pending")) == 1
    team.release()
    assert verdicts(command.ends()) == [TINY] * 3


def test_an_api_server_that_restarts_loses_nothing(run, team, cluster):
    team.hold()
    command = run()
    command.until("a pod", lambda: team.pods("Running"))
    made = team.jobs_made()
    cluster.kill("kube-apiserver")
    team.release()
    with pytest.raises(TimeoutError):
        command.until("a record", lambda: command.records, 15)
    cluster.start_api()
    assert verdicts(command.ends()) == [TINY]
    assert (team.jobs_made(), team.jobs()) == (made, [])


def test_a_login_that_runs_out_stops_the_run_and_leaves_its_job(run, team, cluster, tmp_path):
    team.ask("POST", "secrets", {"metadata": {"name": "lease"}})
    bound = {"spec": {"boundObjectRef": {"kind": "Secret", "name": "lease"}}}
    token = team.ask("POST", "serviceaccounts/tfmatrix/token", bound)["status"]["token"]
    config = cluster.kubeconfig(tmp_path / "short.conf", token, NAMESPACE)
    team.hold()
    command = run("--parallelism=1", versions=RELEASES[:2], KUBECONFIG=str(config))
    command.until("a pod", lambda: team.pods("Running"))
    team.ask("DELETE", "secrets/lease")
    assert "Log in to the cluster again" in command.ends(3).said
    assert ([record.status for record in command.records], len(team.jobs())) == (["error"], 1)
    team.release()
    again = run(versions=RELEASES[:2]).ends()
    assert ("Picking up 1 Job" in again.said, verdicts(again)[1:]) == (True, [TINY] * 2)


def test_a_job_outlives_a_record_that_cannot_be_written(run, team, tmp_path):
    team.hold()
    command = run()
    command.until("a pod", lambda: team.pods("Running"))
    (job,) = team.jobs()
    obstacle = tmp_path / "results/records" / job["metadata"]["annotations"]["tfmatrix/cell"]
    obstacle.parent.mkdir(parents=True, exist_ok=True)
    obstacle.touch()
    team.release()
    assert "Left in the cluster: 1 Job" in command.ends(3).said
    obstacle.unlink()
    made = team.jobs_made()
    assert verdicts(run().ends()) == [TINY]
    assert (team.jobs_made(), team.jobs()) == (made, [])


def test_each_product_and_driver_is_a_target(run, team):
    team.add_dead_node("other-driver", labels_of(driver="550.54.15"))
    team.add_dead_node("ruled-out", labels_of("Tesla-K80", "470.256.02", (3, 7)))
    command = run("--pending-timeout=20").ends(3)
    assert {record.target.driver: record.status for record in command.records} == {
        VERSION: "fail",
        "550.54.15": "error",
    }
    assert "Cells that the Tesla-K80 or its driver rules out: 1" in command.said
    grid = " ".join(command.said.split())
    assert (f"{VERSION}: 1 fail" in grid, "550.54.15: 1 error" in grid) == (True, True)
    again = run("--gpu-product", f"{CARD.name}@580").ends()
    assert "Unchanged, so skipped: 1" in again.said


def test_a_record_has_what_the_pod_measured_and_not_a_stale_label(run, team):
    team.change_node(labels_of(driver="550.54.15"), gpus=1)
    command = run().ends()
    assert [record.target.driver for record in command.records] == [VERSION]
    assert f"labelled 1 × {PRODUCT} with driver 550.54.15 has" in command.said


def test_nccl_takes_two_gpus(run, team):
    team.change_node(labels_of(count=2), gpus=2)
    team.install(CARD, CARD)
    team.hold()
    command = run("--nccl")
    (pod,) = command.until("a pod", lambda: team.pods("Running"))
    team.release()
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert [(r.status, r.target.gpu_count) for r in command.ends().records] == [("fail", 2)]


def test_clean_removes_abandoned_jobs_and_no_others(run, tfmatrix, team):
    team.hold()
    command = run()
    command.until("a pod", lambda: team.pods("Running"))
    command.process.kill()
    (job,) = team.jobs()
    pod = {"restartPolicy": "Never", "containers": [{"name": "theirs", "image": "theirs"}]}
    spec = {"suspend": True, "template": {"spec": pod}}
    team.ask("POST", "jobs", {"metadata": {"name": "theirs"}, "spec": spec})
    listed = json.loads(tfmatrix("clean", "--engine=kubernetes", "-n", "--json").ends().said)
    assert [item["name"] for item in listed["items"]] == [job["metadata"]["name"]]
    assert len(team.jobs()) == 2
    tfmatrix("clean", "--engine=kubernetes").ends()
    assert [each["metadata"]["name"] for each in team.jobs()] == ["theirs"]
    until("the GPU to be free", lambda: not team.pods())
