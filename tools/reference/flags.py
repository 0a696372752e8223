"""The page of the `decisions` command, from its parsers and not from their wrapped help."""

import argparse
from collections.abc import Iterator

from decision_cli.main import build_parser
from tools.reference.markdown import code, page, paragraphs, table


def flags_page() -> str:
    return page("Commands and flags", _sections(build_parser()))


def _sections(parser: argparse.ArgumentParser) -> Iterator[str]:
    yield f"## {parser.prog}"
    yield paragraphs(parser.description)
    commands: list[argparse.ArgumentParser] = []
    rows = []
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            commands += action.choices.values()
    yield table(["Command", "What it does"], ((_link(c), c.description or "") for c in commands))
    for group in parser._action_groups:
        rows += [_row(action) for action in group._group_actions if _is_listed(action)]
        # The untitled flags and the positional arguments share the first table.
        if group is parser._positionals:
            continue
        if group is not parser._optionals and rows:
            title = group.title or ""
            yield f"**{title[:1].upper()}{title[1:]}.** {paragraphs(group.description)}".strip()
        yield table(["Argument", "Meaning"], rows)
        rows = []
    yield paragraphs(parser.epilog)
    for command in commands:
        yield from _sections(command)


def _is_listed(action: argparse.Action) -> bool:
    is_built_in = isinstance(action, argparse._HelpAction | argparse._SubParsersAction)
    return not is_built_in and action.help != argparse.SUPPRESS


def _row(action: argparse.Action) -> tuple[str, str]:
    choices = "{" + ",".join(map(str, action.choices)) + "}" if action.choices else None
    value = "" if action.nargs == 0 else action.metavar or choices or action.dest.upper()
    repeats = " ..." if action.nargs in ("*", "+") else ""
    usage = code(f"{', '.join(action.option_strings)} {value}{repeats}".strip())
    if isinstance(action, argparse._VersionAction):
        return usage, "print the version"  # argparse's own text depends on the locale
    required = " (required)" if action.required and action.option_strings else ""
    return usage + required, (action.help or "") % vars(action)


def _link(parser: argparse.ArgumentParser) -> str:
    return f"[`{parser.prog}`](#{parser.prog.replace(' ', '-')})"
