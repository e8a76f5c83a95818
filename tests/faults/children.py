"""Forked processes. They start warm, so their whole life is the work under test."""

import multiprocessing
import signal
import traceback
from contextlib import suppress

from tests.faults.shop import PATIENCE_SECONDS

FORK = multiprocessing.get_context("fork")


class Child:
    """Runs `work(tell, *arguments)`. What it tells arrives in `told`, even if it is then killed."""

    def __init__(self, work, *arguments):
        self.told = []
        self._inbox, outbox = FORK.Pipe(duplex=False)
        self._process = FORK.Process(target=reporting, args=(work, outbox.send, *arguments))
        self._process.start()
        outbox.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._inbox.close()

    def wait_for(self, message):
        while message not in self.told:
            self._listen()

    def catch_up(self):
        while self._inbox.poll():
            self._listen()

    def finish(self):
        self._hear_out(0)

    def kill(self):
        self._process.kill()
        self._hear_out(-signal.SIGKILL)

    def _hear_out(self, expected_code):
        with suppress(EOFError):
            while True:
                self._listen()
        self._process.join()
        assert self._process.exitcode == expected_code, f"exit code {self._process.exitcode}"

    def _listen(self):
        assert self._inbox.poll(PATIENCE_SECONDS), "a process hangs"
        message = self._inbox.recv()
        if isinstance(message, AssertionError):
            raise message
        self.told.append(message)


def reporting(work, tell, *arguments):
    """Pass any error on to the parent."""
    try:
        work(tell, *arguments)
    except Exception as error:
        failure = AssertionError(f"an error reached a caller: {error!r}")
        failure.add_note(traceback.format_exc())
        tell(failure)
