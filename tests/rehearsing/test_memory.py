"""What a rehearsal measures sharpens the memory estimate."""

from envprobe.rehearsal.result import Measured
from tests.rehearsing.scripted import completed, refused, rehearse
from tests.scenes import finding, rules, write_host

GIB = 2**30
SERVE = "vllm serve org/name"


def test_measured_weights_and_activations_take_room_from_the_cache(engine):
    estimate = rehearse(SERVE)["memory"]
    engine.answer = lambda run: completed(measured=Measured(20 * GIB, 1))
    heavier = rehearse(SERVE)["memory"]
    assert (heavier["weights_bytes"], heavier["overhead_bytes"]) == (20 * GIB, estimate["overhead_bytes"])
    assert estimate["kv_cache_bytes"] - heavier["kv_cache_bytes"] == 20 * GIB - estimate["weights_bytes"]
    engine.answer = lambda run: completed(measured=Measured(20 * GIB, 9 * GIB))
    report = rehearse(SERVE)
    assert 9 * GIB < report["memory"]["overhead_bytes"] < 9 * GIB + estimate["overhead_bytes"]
    assert (report["rehearsal"]["weights_bytes"], report["rehearsal"]["activation_bytes"]) == (20 * GIB, 9 * GIB)


def test_a_finding_follows_from_the_measurement_and_its_fix_keeps_to_it(engine):
    write_host(vllm="0.35.0")
    command = f"{SERVE} --gpu-memory-utilization 0.9 --max-model-len 131072"
    assert rules(rehearse(command)) == []
    full = refused(
        "kv-cache", "ValueError: 16.0 GiB KV cache is needed, which is larger than the available KV cache memory"
    )
    engine.answer = lambda run: (full if run.arguments[-1] == "131072" else completed())._replace(
        measured=Measured(64 * GIB)
    )
    report = rehearse(command)
    found = finding(report, "context-exceeds-kv-cache")
    # The words are not those that the rule knows, and its fix is tried for them all the same.
    assert finding(report, "engine-refused")["fixes"] == found["fixes"][:1]
    assert (found["evidence"], "weights take 64 GiB" in found["detail"]) == ("rehearsal", True)
    assert (found["fixes"][0]["verified"], found["fixes"][0]["rehearsal"]["outcome"]) == (True, "completed")


def test_a_memory_error_that_the_measurement_ends_stays_as_a_warning(engine):
    command = f"{SERVE} --gpu-memory-utilization 0.15 --max-model-len 1024"
    assert rules(rehearse(command)) == ["no-room-for-kv-cache"]
    engine.answer = lambda run: completed(measured=Measured(GIB))
    report = rehearse(command)
    assert (report["verdict"], rules(report, "warning")) == ("risk", ["no-room-for-kv-cache"])
