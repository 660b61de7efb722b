"""`usage`: what each model cost, how fast it was and how often it failed."""

import click

COMMANDS: list[click.Command] = []
