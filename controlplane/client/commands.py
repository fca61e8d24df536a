"""The options, and what each command sends."""

import argparse
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from controlplane.client import SUMMARIES, printing, waiting
from controlplane.client.errors import ClientError, Unanswered
from controlplane.client.server import Server
from controlplane.diffing.plans import Summary, Verdict
from controlplane.documents import submissions
from controlplane.documents.durations import seconds_in
from controlplane.documents.files import read_files, shown_name
from controlplane.documents.reading import Document
from controlplane.documents.wording import printable

FAILED = 1
_EXIT_CODES = {Verdict.UNCHANGED: 0, Verdict.ERROR: FAILED, Verdict.CHANGES: 2, Verdict.UNCHECKED: 2}
_NAMING_OPTIONS = {
    "Bundle": ("--bundle", "The input is this Bundle's raw manifests."),
    "ClusterBundle": ("--cluster-bundle", "Likewise. -n is then the namespace of objects that name none."),
    "Fleet": ("--fleet", "A stored Fleet, for --ref."),
    "GitSync": ("--gitsync", "A stored GitSync, for --ref."),
}
_RENDERERS = {
    "Chart.yaml": "helm template",
    "kustomization.yaml": "kustomize build",
    "kustomization.yml": "kustomize build",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """argparse would exit with 2, which means changes."""
        raise ClientError(message, f"See `{self.prog} --help`.")


def run(command: str, arguments: Sequence[str]) -> int:
    """Returns the exit code."""
    # A runner's locale may be plain ASCII.
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    options = argparse.Namespace()
    try:
        _parser(command).parse_args(arguments, options)
        return _send(command, options)
    except ClientError as error:
        print("Error:", "\n".join(map(printable, error.args)), file=sys.stderr)
        if getattr(options, "output", "") == "markdown":
            print(printing.failure_as_markdown(error.args))
    except KeyboardInterrupt:
        print("Interrupted. Whatever was saved goes ahead.", file=sys.stderr)
    return FAILED


def _parser(command: str) -> _Parser:
    parser = _Parser(f"controlplane {command}", description=SUMMARIES[command], allow_abbrev=False)
    add, naming = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    files = "A file, a folder with its subfolders, or - for standard input. It may be repeated."
    add("-f", "--filename", action="extend", nargs="+", default=[], metavar="FILE", type=_text, help=files)
    for kind, (option, words) in _NAMING_OPTIONS.items():
        naming(option, dest=kind, metavar="NAME", type=_text, help=words)
    add("--ref", type=_text, help="Another Git ref or chart version, for the input's source or the named resource's.")
    add("-n", "--namespace", type=_text, help="For what names none. By default the context's, or default.")
    add("--kubeconfig", type=_text, metavar="FILE", help="By default $KUBECONFIG, or ~/.kube/config.")
    add("--context", type=_text, help="By default the current one.")
    add("--timeout", type=_seconds, default="10m", metavar="DURATION", help="For the whole command. By default 10m.")
    if command == "plan":
        add("-o", "--output", choices=["text", "markdown"], default="text", help="markdown fits a pull request.")
    else:
        add("-m", "--message", help="Why, for the history.")
    return parser


def _text(value: str) -> str:
    if not value.strip():
        raise argparse.ArgumentTypeError("is empty; is a variable not set?")
    return value


def _seconds(duration: str) -> float:
    try:
        if seconds := seconds_in(duration):
            return seconds
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None
    raise argparse.ArgumentTypeError("must be more than 0")


def _send(command: str, options: argparse.Namespace) -> int:
    deadline = time.monotonic() + options.timeout
    kind, name = next(((kind, name) for kind in _NAMING_OPTIONS if (name := vars(options)[kind])), ("", ""))
    if not (options.filename or (name and options.ref)):
        raise ClientError("Give -f, or --ref with a stored resource such as --bundle NAME.")
    body = submissions.wrapped(_documents(options.filename))
    server = Server(options.kubeconfig, options.context)
    # Only when asked is a ClusterBundle's namespace changed, since that moves its objects.
    namespace = options.namespace or ("" if kind == "ClusterBundle" else server.namespace)
    query = {"kind": kind, "name": name, "namespace": namespace, "ref": options.ref}
    if command == "plan":
        summary = Summary.of(server.post(f"{server.place}/plan", query, body, options.timeout)["items"])
        in_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        print(printing.as_markdown(summary) if options.output == "markdown" else printing.as_text(summary, in_colour))
        return _EXIT_CODES[summary.verdict]
    try:
        saved = server.post(f"{server.place}/apply", query | {"message": options.message}, body, options.timeout)
    except Unanswered as error:
        # A second try of our own could overwrite a later deploy.
        raise ClientError(*error.args, "All of it was saved, or nothing. It is safe to run this again.") from None
    waiting.until_ready(server, saved["items"], deadline)
    return 0


def _documents(names: Sequence[str]) -> list[Document]:
    """Each input must give something: with the others alone, a bundle would lose that one's objects."""
    documents, problems = [], []
    for name in dict.fromkeys(names):
        for marker, renderer in _RENDERERS.items():
            if any(Path(name).glob(marker)):
                raise ClientError(f"{name} holds {marker}, so it must be rendered. Pipe `{renderer}` into -f -.")
        found, unreadable = read_files([name])
        if not (found or unreadable):
            unreadable = [f"{shown_name(name)} holds no documents. Did the command that made it fail?"]
        documents += found
        problems += unreadable
    if problems:
        raise ClientError(*problems)
    return documents
