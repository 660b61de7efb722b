"""Runs and prints the steps of `install` and `uninstall`. In a dry run it only prints them."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from provider_bridge.errors import BridgeError, os_error_as
from provider_bridge.service import programs


class Worklog:
    def __init__(self, dry_run: bool, say: Callable[[str], None]) -> None:
        self.dry_run = dry_run
        self.say = say
        self.left_to_do: list[str] = []
        self.errors: list[str] = []

    def do(self, what: str, action: Callable[[], object]) -> None:
        self.say(f"Would {what}" if self.dry_run else what[0].upper() + what[1:])
        if not self.dry_run:
            with os_error_as(f"Could not {what}"):
                action()

    def run(self, command: list[str]) -> None:
        self.do(f"run: {shlex.join(command)}", partial(programs.run, command))

    def advise(self, advice: str, *commands: str) -> None:
        self.left_to_do.append("\n  ".join((advice, *commands)))

    @contextmanager
    def part(self) -> Iterator[None]:
        """A failure ends only this part, so that the others still get done."""
        try:
            yield
        except BridgeError as error:
            self.errors.append(str(error))
