"""`coterie doctor`."""

import os
import sys
import textwrap

import click

from coterie.app import doctor
from coterie.app.application import load_settings
from coterie.cli.in_process import run_async
from coterie.cli.options import json_option
from coterie.cli.output import show, show_json
from coterie.domain.errors import Invalid


@click.command("doctor")
@click.option("--online", is_flag=True, help="Also try each model and each A2A peer.")
@json_option
def command(online: bool, as_json: bool) -> None:
    """Check the config, keys, sandbox, programs, database and server.

    Exits 2 if the config cannot be read, and 1 for any other problem. A warning exits 0.
    """
    findings: list[doctor.Finding] = []
    checks = [*doctor.CHECKS, *(doctor.ONLINE_CHECKS if online else ())]

    def report(finding: doctor.Finding) -> None:
        findings.append(finding)
        if not as_json:
            text = textwrap.indent(finding.text, " " * 19).lstrip()
            show(f"{finding.verdict:<8} {finding.check:<9} {text}")

    async def examine() -> int:
        try:
            settings = load_settings(os.environ)
        except Invalid as error:
            report(doctor.Finding("config", "problem", str(error)))
            return 2
        async for finding in doctor.examine(settings, checks):
            report(finding)
        return int(any(finding.verdict == "problem" for finding in findings))

    code = run_async(examine())
    if as_json:
        show_json(findings)
    sys.exit(code)
