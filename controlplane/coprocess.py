"""A Python program beside this process, for libraries that cannot be bounded or trusted within it."""

import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from typing import IO, Any, cast

import orjson


class Coprocess:
    """It prints a line when it is ready, and then answers each line of JSON with one. It keeps its own time limit.

    The first request starts it, as does the next after one that ended it.
    """

    def __init__(self, *arguments: str, environment: Mapping[str, str] | None = None) -> None:
        self._arguments, self._environment = arguments, environment
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: Any) -> Any:
        """None if it ended instead."""
        question = orjson.dumps(request, option=orjson.OPT_APPEND_NEWLINE)
        with self._lock, ExitStack() as unanswered:
            # In a forked worker, the parent's process counts as ended.
            if self._process is None or self._process.poll() is not None:
                self._process = self._start()
            # A late answer must not be taken for that of the next request.
            unanswered.callback(self.close)
            requests, answers = cast(tuple[IO[bytes], IO[bytes]], (self._process.stdin, self._process.stdout))
            requests.write(question)
            requests.flush()
            if not (line := answers.readline()):
                return None
            unanswered.pop_all()
        return orjson.loads(line)

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()

    def _start(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-P", *self._arguments],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A library may log what it was given.
            stderr=subprocess.DEVNULL,
            # It ends with its input, and not on the signal that asks a worker to finish its passes.
            start_new_session=True,
        )
        if not (process.stdout and process.stdout.readline()):
            raise OSError(f"a helper process ended at its start, with exit code {process.wait()}")
        return process
