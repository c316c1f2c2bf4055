import html
import json
import random

import pytest

from envprobe.facts.codec import document
from envprobe.facts.errors import InputError
from envprobe.importers.host_file import parse_host
from tests.importers import samples


def each_line(prefix):
    return lambda text: "".join(prefix + line for line in text.splitlines(keepends=True))


MESSES = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "utf-16": lambda text: text.encode("utf-16"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "non-breaking spaces": lambda text: text.replace(" ", "\xa0"),
    "collapsed spaces": lambda text: "\n".join(" ".join(line.split()) for line in text.splitlines()),
    "fence and prompt": lambda text: f"<details>\n\n```text\nme@box:~$ run\nWARNING: old\n{text}```\n</details>",
    "quoted": each_line("> "),
    "timestamps": each_line("2026-01-02T03:04:05.678Z "),
    "log prefix": each_line("(Worker pid=12) INFO 01-02 03:04:05 [env.py:7] "),
    "pdsh": each_line("node07: "),
    "docker compose": each_line("server  | "),
    "html": lambda text: html.escape(text + "&").replace("\n", "<br>"),
    "lost escape character": lambda text: text.replace("\x1b", ""),
    "twice": lambda text: f"```\n{text}```\n```\n{text}```",
}


@pytest.mark.parametrize("mess", MESSES)
def test_a_messy_paste_reads_as_the_clean_one(host, mess):
    for text in samples.ALL:
        assert host(MESSES[mess](text)) == host(text)


@pytest.mark.parametrize("text", [samples.COLLECT_ENV, samples.SGLANG, samples.LLAMAFACTORY, samples.SMI_TABLE])
def test_a_report_joined_into_one_line(host, text):
    joined, clean = host(" ".join(text.split())), host(text)
    for key in ("gpus", "packages", "driver", "torch", "topology", "env"):
        assert joined[key] == clean[key]


def test_several_reports_add_up(host):
    found = host(samples.SMI_TABLE + samples.COLLECT_ENV + samples.PIP_LIST)
    gpu = found["gpus"][0]
    assert (gpu["name"], gpu["memory_used_bytes"], gpu["numa_node"]) == ("NVIDIA A100-SXM4-40GB", 1000 * 2**20, 0)
    assert found["packages"]["some-tool"] == "1.0"


def test_an_issue_page_gives_the_first_machine_alone(host):
    page = (
        f"It worked with\n```\nvllm==0.9.0\nray==2.0\n```\n### Environment\n```\n{samples.COLLECT_ENV}```\n"
        "To reproduce:\n```\nCUDA_VISIBLE_DEVICES=1\nvllm serve x\n```\n"
        f"Same here:\n```\n{samples.SGLANG}```\nMine says Failed to initialize NVML: Unknown Error\n"
    )
    read = host(page)
    assert "only the first machine" in read["missing"].pop("other_reports")
    assert read == host(samples.COLLECT_ENV)


def test_a_command_after_the_variables_is_not_one_of_them(host):
    assert "CUDA_VISIBLE_DEVICES" not in host(samples.COLLECT_ENV + "CUDA_VISIBLE_DEVICES=1 vllm serve x\n")["env"]


@pytest.mark.parametrize(("text", "cut_at"), [(samples.COLLECT_ENV, "GPU 1:"), (samples.SMI_TABLE, "|   1")])
def test_a_cut_list_of_gpus_is_no_count(host, text, cut_at):
    found = host(text.partition(cut_at)[0])
    assert (len(found["gpus"]), found["gpus_complete"]) == (1, False)


def test_a_cut_topology_leaves_cells_unknown(host):
    assert host(samples.TOPOLOGY.partition("GPU1\tNV12")[0])["topology"]["links"] == [["X", "NV12"], [None, "X"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("Hello. My server crashes on GPU 0: why?\n", "no environment report"),
        ("x\n```\n" * 10_002, "more than 10,000"),
        ('{"gpus": []}', "without a schema_version"),
        ('{"schema_version": 2, "gpus": []}', "newer envprobe"),
        ('{"schema_version": 1, "hostname": "a", "reports": []}', "holds no fingerprint"),
        ('{"schema_version": 1, "gpus": [{"mig": "yes"}]}', "gpus.0.mig must be true or false"),
        ('{"schema_version": 1, "gpus": [', "not valid JSON"),
    ],
    ids=range(8),
)
def test_unusable_input_gets_one_line(envprobe, tmp_path, text, cause):
    (tmp_path / "node.txt").write_text(text)
    outcome = envprobe("probe", "--host", "node.txt")
    assert (outcome.status, outcome.err.count("\n")) == (3, 1)
    assert "node.txt: " in outcome.err
    assert cause in outcome.err


def test_our_json_reads_back_alone_embedded_or_fenced(host):
    saved = host(samples.SMI_TABLE + samples.COLLECT_ENV)
    assert host(json.dumps(saved | {"a_later_key": 1})) == saved
    assert host(json.dumps({"schema_version": 1, "verdict": "pass", "host": saved})) == saved
    assert host(f"```\n$ envprobe probe --json\n{json.dumps(saved, indent=1)}\n$\n```\n") == saved


def test_an_edited_fingerprint_is_masked_and_normalised(host):
    found = host('{"schema_version": 1, "env": {"HF_TOKEN": "planted"}, "packages": {"Flash_Attn": "2.8"}}')
    assert (found["env"], found["packages"]) == ({"HF_TOKEN": "***"}, {"flash-attn": "2.8"})


def test_damaged_reports_give_a_valid_host_or_a_message():
    chance = random.Random(1)
    noise = ["", "\n", ":", "9" * 5000, "N/A", "|", "GPU0", " X ", "²", "٣", "```", "not installed", "-1"]
    for _ in range(400):
        text = "".join(chance.sample(samples.ALL, 2))
        for _ in range(8):
            at = chance.randrange(len(text) + 1)
            text = text[:at] + chance.choice(noise) + text[at + chance.choice([0, 1, 5, 60]) :]
        try:
            found = parse_host(text, "paste")
        except InputError:
            continue
        assert parse_host(json.dumps(document(found)), "saved") == found
