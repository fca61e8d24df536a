"""The `controlplane` command, which is also `manage.py`."""

import os
import sys

from django.core.management import execute_from_command_line


def main() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
    execute_from_command_line(["controlplane", *sys.argv[1:]])
