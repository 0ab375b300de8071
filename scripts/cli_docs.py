"""Write docs/cli.md from the commands themselves.

.venv/bin/python scripts/cli_docs.py
"""

import inspect
from collections import Counter
from pathlib import Path

import click

from coterie.cli.main import main

PAGE = Path(__file__).parent.parent / "docs" / "cli.md"
SHARED_BY = 3  # An option of this many commands is described once, at the top.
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
- A group with a `list` runs it when no command is named: `coterie tasks --json`. Given only an
  id, it runs its `show`.
- Put `--` before a text that starts with a dash.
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


def options_of(context):
    """Each option's shortest spelling with its value, all its spellings, and what it does."""
    for option in context.command.params:
        if isinstance(option, click.Option) and not option.hidden:
            option.show_default = not option.is_flag and option.default != ""
            names, does = option.get_help_record(context)
            value = "" if option.is_flag else " " + option.make_metavar(context).strip("[]")
            short = "/".join([min(option.opts, key=len), *option.secondary_opts]) + value
            yield (short if option.required else f"[{short}]"), names, " ".join(does.split())


def section(context, shared):
    command, depth = context.command, context.command_path.count(" ")
    lines = [f"## {context.command_path}", ""] if depth < 2 else []
    about = inspect.cleandoc(command.help or "").replace("\b\n", "")
    if depth and isinstance(command, click.Group):
        return "\n".join([*lines, about, ""])
    options = list(options_of(context))
    usage = [piece for each in command.params for piece in each.get_usage_pieces(context)]
    usage = " ".join([context.command_path, *usage, *(short for short, _, _ in options)])
    lines += [f"**`{usage}`**\\", about, ""]
    if own := [(names, does) for _, names, does in options if does and (names, does) not in shared]:
        lines += [*(f"- `{names}`: {does}" for names, does in own), ""]
    return "\n".join(lines)


def page():
    commands = list(contexts(click.Context(main, info_name="coterie")))
    uses = Counter((names, does) for each in commands for _, names, does in options_of(each))
    shared = [option for option, count in uses.items() if option[1] and count >= SHARED_BY]
    table = ["| Option of several commands | Does |", "|---|---|"]
    table += [f"| `{names}` | {does} |" for names, does in shared]
    return "\n".join([INTRODUCTION, *table, "", *(section(each, shared) for each in commands)])


if __name__ == "__main__":
    PAGE.write_text(page())
