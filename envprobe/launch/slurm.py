"""What Slurm's options, on `srun` or in `#SBATCH` lines, grant a launch."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from envprobe.launch.options import Option, last_value, leading_options
from envprobe.launch.setting import Setting
from envprobe.launch.words import known, whole_number
from envprobe.matrix.tables.launches import commands_table


def with_directives(script: str, setting: Setting) -> Setting:
    """The setting of a script's commands, given its #SBATCH lines if it has any."""
    options: list[Option] = []
    for directive in re.findall(r"(?m)^#SBATCH[ \t]+([^#\n]*)", script):
        words = [word.strip("'\"") for word in re.sub("=['\"]", "=", directive).split()]
        options += leading_options(words, 0, valued=valued_options())[0]
    if not options:
        return setting
    job = allocated(setting, options)
    if directory := last_value(options, "-D", "--chdir"):
        job = job.moved_to(directory)
    counts = {"SLURM_GPUS_ON_NODE": job.granted_gpus, "SLURM_NNODES": job.nodes, "SLURM_JOB_NUM_NODES": job.nodes}
    job = job.with_variables({name: str(count) for name, count in counts.items() if count})
    return replace(job, name=known(last_value(options, "-J", "--job-name")) or job.name)


def valued_options() -> list[str]:
    return commands_table().wrappers["srun"].valued.split()


def allocated(setting: Setting, options: Sequence[Option]) -> Setting:
    asked_nodes = last_value(options, "-N", "--nodes")
    nodes = whole_number(asked_nodes) if asked_nodes else setting.nodes
    # A step on one node of a larger job still belongs to that job.
    job_nodes = max(filter(None, (nodes, setting.nodes)), default=None)
    gres = re.search(r"(?:^|,)(?:gres/)?(gpu(?::[^,]*)?)(?:,|$)", last_value(options, "--gres") or "")
    granted = setting.granted_gpus
    if per_node := last_value(options, "--gpus-per-node") or (gres and gres[1]):
        granted = _count(per_node)
    elif total := last_value(options, "-G", "--gpus"):
        count = _count(total)
        # Slurm may spread a total unevenly, but a launch that wants it otherwise could not work.
        granted = -(-count // nodes) if count and nodes else None if asked_nodes else count
    elif per_task := last_value(options, "--gpus-per-task"):
        granted = _count(per_task)
    return replace(setting, scheduled=True, granted_gpus=granted, nodes=job_nodes)


def _count(request: str) -> int | None:
    """The number in "4", "a100:4" or "gpu:a100:4". Without one it is 1."""
    last = request.rpartition(":")[2]
    return 1 if re.fullmatch(r"[A-Za-z][\w.-]*", last) else whole_number(last)
