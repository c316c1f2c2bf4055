"""Where a launch's GPUs sit, and the network names that its variables give."""

from functools import partial

from envprobe.facts.host import Absent
from envprobe.facts.unknown import Unknown, need
from envprobe.rules.context import Context
from envprobe.rules.result import Change, Result
from envprobe.subjects.devices import devices, links
from envprobe.subjects.memory.card import held_by_others
from envprobe.subjects.placement import BUSY_BYTES, best_set, better_placement
from envprobe.support.text import size


def _listed(indices: tuple[int, ...]) -> str:
    return ",".join(map(str, indices))


def slow_link(context: Context) -> Result | None:
    link = links.slowest(context)
    better = best_set(context)
    faster = better is not None and links.slowness(links.link_between(context.host, *better[:2])) < links.slowness(link)
    if link != "SYS" and not (faster and links.slowness(link) >= 0):
        return None
    groups = " and ".join(map(_listed, links.groups(context)))
    return Result(f"The slowest link among GPU {groups} is {link}.", changes=partial(better_placement, context))


def spans_numa_nodes(context: Context) -> Result | None:
    gpus = need(context.host.gpus, "gpus")
    for group in links.groups(context):
        nodes = {gpus[index].numa_node for index in group} - {None}
        if len(nodes) > 1 and links.slowest(context) != "SYS" and best_set(context):
            detail = f"GPU {_listed(group)} hang on {len(nodes)} NUMA nodes."
            return Result(detail, changes=partial(better_placement, context))
    return None


def mixed_cards(context: Context) -> Result | None:
    gpus = devices.used(context)
    names = dict.fromkeys(need(gpu.name, "gpus.*.name") for gpu in gpus)
    if len(names) < 2:
        return None
    generations = {gpu.compute_capability for gpu in gpus} - {None}
    detail = f"It would use {' and '.join(names)}."
    return Result(detail, "warning" if len(generations) > 1 else "info", partial(better_placement, context))


def busy_gpus(context: Context) -> Result | None:
    pairs = zip(devices.used_indices(context), devices.used(context), strict=True)
    busy = [
        f"{size(held)} on GPU {index}" for index, gpu in pairs if (held := held_by_others(gpu, context)) >= BUSY_BYTES
    ]
    return (
        Result(f"Other processes hold {', '.join(busy)}.", changes=partial(better_placement, context)) if busy else None
    )


def _nccl_selects(pattern: str, names: list[str]) -> bool:
    """NCCL's lists: prefixes, exact after "=", excluded after "^". An entry, and a name, may end in a :port."""
    excludes = pattern.startswith("^")
    exact = pattern.removeprefix("^").startswith("=")
    wanted = [entry.split(":") for entry in pattern.lstrip("^=").split(",") if entry]

    def is_listed(name: str) -> bool:
        device, _, port = name.partition(":")
        ports = (entry[1:2] for entry in wanted if (device == entry[0] if exact else device.startswith(entry[0])))
        return any(not port or named in ([], [""], [port]) for named in ports)

    return not wanted or any(is_listed(name) != excludes for name in names)


def _nccl_variable(context: Context, name: str) -> str | Absent:
    """The host's value may come from a settings file of NCCL's, in place of which the launch names another."""
    own = context.launch_or_none.env if context.launch_or_none else {}
    value = context.variable(name)
    if (
        value
        and name not in own
        and context.variable("NCCL_CONF_FILE") != context.host.env.get("NCCL_CONF_FILE", False)
    ):
        raise Unknown("launch.files")
    return value


def _no_such_name(variable: str, value: str, names: list[str]) -> Result:
    detail = f"{variable} is {value}, and the host has {', '.join(names) or 'none'}."
    return Result(detail, changes=lambda: [Change(f"Unset {variable}, so that one is picked", env={variable: False})])


def nccl_interface(context: Context) -> Result | None:
    value = _nccl_variable(context, "NCCL_SOCKET_IFNAME")
    if not value or len(value) < 2:  # NCCL ignores a single character.
        return None
    names = list(need(context.host.system.network_interfaces, "system.network_interfaces"))
    return None if _nccl_selects(value, names) else _no_such_name("NCCL_SOCKET_IFNAME", value, names)


def gloo_interface(context: Context) -> Result | None:
    value = context.variable("GLOO_SOCKET_IFNAME")
    if not value or len(value) < 2:
        return None
    names = list(need(context.host.system.network_interfaces, "system.network_interfaces"))
    unlisted = set(value.split(",")) - set(names)
    if unlisted and all(":" in name for name in unlisted):
        raise Unknown("system.network_interfaces.labels")
    return _no_such_name("GLOO_SOCKET_IFNAME", value, names) if unlisted else None


def nccl_adapter(context: Context) -> Result | None:
    value = _nccl_variable(context, "NCCL_IB_HCA")
    if not value:
        return None
    names = sorted(f"{port.device}:{port.port}" for port in need(context.host.system.rdma_ports, "system.rdma_ports"))
    return None if _nccl_selects(value, names) else _no_such_name("NCCL_IB_HCA", value, names)
