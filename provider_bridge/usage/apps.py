"""Names the program behind a call. A name is for bookkeeping: any caller can choose its own."""

import os
import re
from collections.abc import Sequence

from provider_bridge.protocol.identities import app_name

_INTERPRETER = re.compile(r"(python|pypy|node|nodejs|bun|deno|tsx|ruby|perl|php|(ba|da|z)?sh)[0-9.]*t?", re.IGNORECASE)
_SCRIPT_SUFFIX = re.compile(r"\.(py|[cm]?[jt]s|rb|pl|php|sh)$")
_PACKAGE = re.compile(r".*/node_modules/(?:@[^/]+/)?([^./][^/]*)/|(?:.*/)?([^/]+)/__main__\.py$")
# Short options after which the arguments are code, or belong to code that has no file.
_NO_SCRIPT = re.compile(r"-[A-Za-z]*[ceEps]|-[A-Za-z]?[ceE].+|-|--(eval|print)(=.*)?|eval", re.DOTALL)
# Python's options, which a script's first line often gives. Any other option may take the next argument as its value.
_PYTHON_FLAGS = "[bBEIOPqsSuv]"
_PYTHON_OPTION = re.compile(rf"-{_PYTHON_FLAGS}+|-[WX].+")
_PYTHON_MODULE = re.compile(rf"-{_PYTHON_FLAGS}*m(.*)")
_TAKES_A_VALUE = {"-W", "-X", "-r", "--require", "--import", "--loader", "--env-file", "--config"}


def short_name(argv: Sequence[str]) -> str:
    """A program's name, or its script's if it is an interpreter. It is never an argument or a path."""
    if not argv or not argv[0].strip():
        return ""
    # A program that sets its title puts its arguments in argv[0].
    name = os.path.basename(argv[0] if " " in argv[0] and os.path.isfile(argv[0]) else argv[0].split()[0])
    if interpreter := _INTERPRETER.fullmatch(name):
        name = _script_name(argv[1:], is_python=name.lower().startswith("py")) or interpreter[1].lower()
    return app_name(name) or ""


def _script_name(arguments: Sequence[str], is_python: bool) -> str | None:
    rest = iter(arguments)
    after_option = False
    for argument in rest:
        if is_python and (module := _PYTHON_MODULE.fullmatch(argument)):
            return (module[1] or next(rest, "")).partition(".")[0]
        if is_python and _PYTHON_OPTION.fullmatch(argument):
            continue
        if _NO_SCRIPT.fullmatch(argument):
            return None
        if argument in _TAKES_A_VALUE:
            next(rest, None)
            after_option = argument == "-r"  # PHP's takes code
        elif argument.startswith("-"):
            after_option = not (argument.startswith("--") and "=" in argument)
        elif argument != "run":
            if after_option and not _SCRIPT_SUFFIX.search(argument):
                return None  # it may be that option's value
            if package := _PACKAGE.match(argument):
                return package[1] or package[2]
            return _SCRIPT_SUFFIX.sub("", os.path.basename(argument))
    return None
