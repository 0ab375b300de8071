"""Write docs/cli.md from the commands themselves.

.venv/bin/python scripts/cli_docs.py
"""

import inspect
from pathlib import Path

import click

from coterie.cli.main import main

PAGE = Path(__file__).parent.parent / "docs" / "cli.md"
INTRODUCTION = """\
# Commands

<!-- Written by scripts/cli_docs.py. Edit the commands' help, then run it. -->

| Exit code | Meaning |
|---|---|
| 0 | Done |
| 1 | The work failed or was stopped, or the command could not be carried out |
| 2 | Bad usage or config, or no such name or id |
| 128 + signal | `run` or `tasks wait` was interrupted: 130 for Ctrl-C, 143 for SIGTERM |

- Every command works on `$COTERIE_HOME`, by default `~/.coterie`, and is safe beside a running
  server.
- `run`, `chat` and `tasks wait` are clients of the server if one is running, and the work then
  uses the server's environment and keys. With no server, they do the work in their own process.
- If the server goes away, they wait 10 seconds for it. Then they carry on in process, unless
  their environment lacks a provider's key, in which case they keep waiting.
- A group with a `list` runs it when no command is named: `coterie tasks --json`.
- Control characters from models and tools are shown as escapes, such as `\\x1b`. Only an answer
  or JSON that goes to a pipe or a file is left unchanged.
- A message is at most 4 MiB of UTF-8 text, and its attachments 20 MiB together.
"""


def contexts(context):
    yield context
    if isinstance(group := context.command, click.Group):
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            if not command.hidden:
                yield from contexts(click.Context(command, context, name))


def section(context):
    command, depth = context.command, context.command_path.count(" ")
    lines = [f"{'#' * max(2, depth + 1)} {context.command_path}", ""]
    if not (depth and isinstance(command, click.Group)):
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        lines += ["```", usage if command.params else context.command_path, "```", ""]
    lines += [inspect.cleandoc(command.help or "").replace("\b\n", ""), ""]
    if options := [p for p in command.params if isinstance(p, click.Option) and not p.hidden]:
        lines += ["| Option | Does |", "|---|---|"]
        for option in options:
            option.show_default = not option.is_flag and option.default != ""
            names, does = (part.replace("|", "\\|") for part in option.get_help_record(context))
            lines.append(f"| `{names}` | {' '.join(does.split())} |")
        lines.append("")
    return "\n".join(lines)


def page():
    sections = map(section, contexts(click.Context(main, info_name="coterie")))
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page())
