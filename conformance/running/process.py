"""The runner's end of a backend's process, which is started again after a crash or a hang."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
from typing import IO, Any, Self

from opspec._base.diagnostics import UsageError
from opspec.conformance.running.protocol import Died, Ready, Start

_START_SECONDS = 300
_CLOSED = object()
# The line of a C++ library's log that says why it aborts. A stack trace follows it.
_FATAL = re.compile(r"F\d{4} [\d:. ]+(.*)")


def _forward(stream: IO[bytes], inbox: queue.SimpleQueue[Any]) -> None:
    with stream, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(stream))
    inbox.put(_CLOSED)


class BackendProcess:
    def __init__(self, start: Start, timeout: float) -> None:
        self.start = start
        self.timeout = timeout
        self._process: subprocess.Popen[bytes] | None = None
        self._ready: Ready | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def ready(self) -> Ready:
        if self._ready is None:
            self._launch()
        assert self._ready
        return self._ready

    def _launch(self) -> None:
        settings = self.start.backend.environment[self.start.device]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  It lives as long as the process.
        self._inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "opspec.conformance.running.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, **settings},
        )
        threading.Thread(
            target=_forward, args=(self._process.stdout, self._inbox), daemon=True
        ).start()
        try:
            answer = self._exchange(self.start, _START_SECONDS)
        except Died as death:
            answer = str(death)
        if not isinstance(answer, Ready):
            self.stop()
            raise UsageError(f"the {self.start.backend.name} backend cannot start: {answer}")
        self._ready = answer

    def resolve(self, target: str) -> str | None:
        """Imports "module:function" there, and says why it cannot be called if it cannot."""
        return self.ask("resolve", target, timeout=_START_SECONDS)

    def ask(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Calls a method of the Worker. Raises Died."""
        if self._process is None:
            self._launch()
        return self._exchange((method, arguments), timeout or self.timeout)

    def _exchange(self, message: Any, timeout: float) -> Any:
        process = self._process
        assert process and process.stdin
        with contextlib.suppress(OSError, ValueError):  # If it has died, the inbox says so.
            process.stdin.write(pickle.dumps(message))
            process.stdin.flush()
        try:
            answer = self._inbox.get(timeout=timeout)
        except queue.Empty:
            self.stop()
            raise Died(f"the call hung: no answer in {timeout:g} s") from None
        if answer is not _CLOSED:
            return answer
        status = process.wait()
        last: list[str] = []
        with contextlib.suppress(ValueError):
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            last = ([found[1] for line in lines if (found := _FATAL.match(line))] or lines)[-1:]
        self.stop()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise Died(": ".join([f"the process crashed ({cause})", *(line[:300] for line in last)]))

    def interrupt(self) -> None:
        """From another thread: ends a call that is under way."""
        if process := self._process:
            process.kill()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            self._log.close()
            with contextlib.suppress(OSError):
                assert process.stdin
                process.stdin.close()
