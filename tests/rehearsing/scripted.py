"""A Rehearser that starts nothing: it keeps each Run, with the files staged for it, and answers as the test says."""

import shlex
import shutil
import tempfile
from pathlib import Path

from envprobe.rehearsal.attempt import STAGES
from envprobe.rehearsal.result import Refusal, Result
from tests.harness import run_envprobe


def completed(**fields):
    return Result("completed", "request", seconds=31.04, held=STAGES, not_tried=("CUDA kernels", "NCCL"))._replace(
        **fields
    )


def refused(stage, words, before=""):
    log = f'{before}Traceback (most recent call last):\n  File "vllm/a.py", line 7, in load\n    load()\n{words}\n'
    refusal = Refusal(words, "vllm/a.py:7 in load", log)
    return Result("refused", stage, seconds=20, held=STAGES[: STAGES.index(stage)], refusal=refusal)


class Engine:
    def __init__(self, folder):
        self.folder = folder
        self.runs, self.limits = [], None
        self.answer = lambda run: completed()
        # The scratch folder as it was at the last run. Sparse files are only linked there.
        self.staged = folder / "staged"

    def __call__(self, seconds, memory_bytes):
        self.limits = seconds, memory_bytes
        return self

    def __enter__(self):
        self.scratch = tempfile.mkdtemp(dir=self.folder)
        return self

    def __exit__(self, *failure):
        shutil.rmtree(self.staged, ignore_errors=True)
        Path(self.scratch).rename(self.staged)

    def rehearse(self, run, on_stage):
        self.runs.append(run)
        on_stage("import")
        return self.answer(run)

    def cancel(self):
        pass

    @property
    def run(self):
        (only,) = self.runs
        return only

    def kept(self, path):
        """Where a path of the scratch folder lies now."""
        return self.staged / Path(path).relative_to(self.scratch)

    def snapshot(self, name="org/name", revision="main"):
        root = self.kept(self.runs[-1].env["HF_HUB_CACHE"]) / f"models--{name.replace('/', '--')}"
        return root / "snapshots" / (root / "refs" / revision).read_text()


def rehearse_words(command, *options, model=("--model-dir", "model", "--offline")):
    return ["rehearse", "--host", "host.json", "--python", "venv", *model, *options, "--", *shlex.split(command)]


def rehearse(command, *options, **inputs):
    """The report on one launch, for host.json, venv/ and model/ in the current folder."""
    return run_envprobe(*rehearse_words(command, "--json", *options, **inputs)).json["reports"][0]


def reason(report):
    assert report["rehearsal"]["outcome"] == "inconclusive", report["rehearsal"]
    return report["rehearsal"]["reason"]
