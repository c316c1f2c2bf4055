"""envprobe fleet report"""

import sys
from argparse import ArgumentParser, Namespace

from envprobe.cli import options
from envprobe.cli.output import complain, emit, emit_json
from envprobe.facts.codec import document
from envprobe.fleet.survey import STALE_HOURS, survey_fleet
from envprobe.render.fleet import fleet_csv, fleet_text
from envprobe.render.style import style_for
from envprobe.workflow.status import FINE, NO_ANSWER, exit_status

EXAMPLE = "envprobe fleet report fleet/ --assume packages.vllm=0.11.0 -- vllm serve Qwen/Qwen3-32B -tp 2"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH... [OPTIONS] [-- COMMAND...]"
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file or a folder of fingerprints")
    options.add_assume(parser)
    options.add_launch_inputs(parser)
    options.add_format(parser, "csv")
    options.add_status(parser)
    parser.add_argument(
        "--stale-after",
        metavar="HOURS",
        type=options.positive,
        default=STALE_HOURS,
        help="the age at which a fingerprint is stale; default: %(default)g",
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="every group, host, difference and finding")


def run(arguments: Namespace) -> int:
    fleet = survey_fleet(arguments.paths, options.inputs_of(arguments), arguments.stale_after)
    for reason in fleet.report.skipped:
        complain(f"skipped {reason}")
    if arguments.format == "json":
        emit_json(document(fleet.report))
    elif arguments.format == "csv":
        emit(fleet_csv(fleet.report))
        for note in fleet.report.notes:
            complain(note)
    else:
        emit(fleet_text(fleet.report, style_for(sys.stdout), verbose=arguments.verbose))
    status = exit_status(fleet.reports, arguments.fail_on, arguments.scope)
    return NO_ANSWER if status == FINE and fleet.report.skipped else status
