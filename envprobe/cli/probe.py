"""envprobe probe"""

import sys
from argparse import ArgumentParser, Namespace

from envprobe.cli import options
from envprobe.cli.output import emit, emit_json
from envprobe.facts.fingerprint import host_document
from envprobe.masking.variables import masked_host
from envprobe.workflow.hosts import get_host

EXAMPLE = "envprobe probe --python /opt/vllm/bin/python --json > host.json"


def add_arguments(parser: ArgumentParser) -> None:
    options.add_host_inputs(parser)
    options.add_format(parser, "collect-env")


def run(arguments: Namespace) -> int:
    host = masked_host(get_host(options.inputs_of(arguments)))
    if arguments.format == "json":
        emit_json(host_document(host))
    elif arguments.format == "collect-env":
        from envprobe.render.collect_env import collect_env_text

        emit(collect_env_text(host))
    else:
        from envprobe.render.host import host_summary
        from envprobe.render.style import style_for

        emit(host_summary(host, style_for(sys.stdout)))
    return 0
