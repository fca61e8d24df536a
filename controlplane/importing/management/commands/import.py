from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from controlplane.documents.writing import to_yaml
from controlplane.importing.conversion import convert
from controlplane.importing.inputs import read_inputs


class Command(BaseCommand):
    help = (
        "Print Argo CD's Applications and Flux's Kustomizations and HelmReleases as paused, adopting bundles. "
        "What cannot be carried over is named on standard error."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "-f",
            "--filename",
            action="extend",
            nargs="+",
            required=True,
            metavar="FILE",
            help="Files, folders, or - for standard input. Include Flux's sources and Argo CD's projects.",
        )
        parser.add_argument("-n", "--namespace", default="", help="The namespace of input objects that name none.")

    def handle(self, *args: Any, filename: list[str], namespace: str, **options: Any) -> None:
        documents, problems = read_inputs(filename)
        conversion = convert(documents, namespace)
        self.stdout.write("---\n".join(map(to_yaml, conversion.bundles)), ending="")
        for line in conversion.report:
            # Names and keys come from the input, and must not steer the terminal.
            self.stderr.write("".join(c if c.isprintable() else "?" for c in line), style_func=str)
        if conversion.refused:
            problems.append(f"No bundle was made for {conversion.refused} of the objects; see the errors above.")
        if not (problems or conversion.bundles):
            problems.append("The input holds no Application of Argo CD, and no Kustomization or HelmRelease of Flux.")
        if problems:
            raise CommandError("\n".join(problems))
