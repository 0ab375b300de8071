"""What a chat shows: finished text in the scrollback, and work in progress above the prompt."""

import shutil
from dataclasses import dataclass

from prompt_toolkit import ANSI, print_formatted_text
from prompt_toolkit.formatted_text import FormattedText, StyleAndTextTuples, to_formatted_text

from coterie.cli.output import harmless, one_line
from coterie.cli.terminal import asks
from coterie.cli.terminal.markdown import Renderer
from coterie.cli.terminal.progress import Names, call_lines, state_of
from coterie.domain.tasks import SILENT, Status, is_person
from coterie.domain.terminal import Ask, Piece, Standing, Step, Update

DIM, BOLD, FAULT, ASKING = "fg:ansibrightblack", "bold", "fg:ansired", "fg:ansiyellow"
_WORKING_LINES = 8
_DRAFT_CHARACTERS = 8000  # Of one unfinished block. More would slow every repaint.


@dataclass
class _Draft:
    printed: str = ""
    pending: str = ""


class Screen:
    def __init__(self) -> None:
        self._renderer = Renderer()
        self._tasks: dict[str, Standing] = {}
        self._working: dict[str, str] = {}  # What each unfinished task is doing.
        self._drafts: dict[str, _Draft] = {}
        self._asks: dict[str, Ask] = {}
        self._names = Names()
        self._rendered = ("", "")

    @property
    def asking(self) -> tuple[str, Ask] | None:
        """The approval or question on show. Others wait their turn."""
        return next(iter(self._asks.items()), None)

    def line(self, text: str, style: str = "") -> None:
        print_formatted_text(FormattedText([(style, harmless(text))]))

    def markdown(self, text: str) -> None:
        if text.strip():
            print_formatted_text(ANSI(self._renderer.render(text) + "\n"))

    def apply(self, update: Update) -> None:
        match update:
            case Standing() if update != self._tasks.get(update.id):
                self._on_standing(update)
            case Step():
                self._on_step(update)
            case Piece() if update.task in self._working:
                self._on_piece(update)

    def withdraw(self, task_id: str) -> None:
        if (shown := self.asking) and self._asks.pop(task_id, None) and shown[0] == task_id:
            self._show_ask()

    def print_finished_blocks(self) -> None:
        for draft in self._drafts.values():
            if finished := self._renderer.finished_part(draft.pending):
                self.markdown(finished)
                draft.printed += finished
                draft.pending = draft.pending[len(finished) :]

    def live(self) -> StyleAndTextTuples:
        width, height = shutil.get_terminal_size()
        fragments: StyleAndTextTuples = []
        pending = "\n\n".join(d.pending[-_DRAFT_CHARACTERS:] for d in self._drafts.values())
        if pending.strip():
            if pending != self._rendered[0]:
                self._rendered = pending, self._renderer.render(pending)
            tail = self._rendered[1].splitlines()[-max(height - _WORKING_LINES - 6, 3) :]
            fragments += to_formatted_text(ANSI("\n".join(tail) + "\n\n"))
        for task_id, doing in list(self._working.items())[:_WORKING_LINES]:
            task = self._tasks[task_id]
            indent = "" if task.answers else "  "
            text = one_line(f"● {self._names.of(task)}: {doing}", width - 4)
            fragments.append(("fg:ansicyan", f"{indent}{text}\n"))
        if (more := len(self._working) - _WORKING_LINES) > 0:
            fragments.append((DIM, f"  and {more} more\n"))
        if self.asking:
            fragments.append((ASKING, f"{asks.choices(self.asking[1])}\n"))
        return fragments

    def _on_standing(self, task: Standing) -> None:
        before = self._tasks.get(task.id)
        if before and before.epoch != task.epoch and not task.status.settled:
            self._discard_draft(task.id)  # A run that died mid-reply is not continued.
        self._tasks[task.id] = task
        if task.ask:
            self._asks[task.id] = task.ask
            if len(self._asks) == 1:
                self._show_ask()
        elif is_person(task.assignee):
            self.withdraw(task.id)
        elif not task.status.settled:
            running = "working" if task.answers else task.title
            self._working[task.id] = running if task.status is Status.RUNNING else state_of(task)
            if task.follow_up and before is None:
                self.line(task.title, DIM)
        else:
            self._working.pop(task.id, None)
            self._on_end(task)

    def _on_end(self, task: Standing) -> None:
        done = task.status is Status.DONE
        if not task.answers:
            text = f"{'✓' if done else '✗'} {self._names.of(task)}: {task.title}"
            self.line(f"  {text}" if done else f"  {text} ({state_of(task)})", DIM)
            return
        draft = self._drafts.pop(task.id, _Draft())
        if not done:
            self.markdown(draft.pending)
            self.line(f"{task.id} {task.status}: {task.error}\n", FAULT)
        elif (answer := task.text.lstrip()).startswith(printed := draft.printed.lstrip()):
            self.markdown("" if answer.strip() == SILENT else answer[len(printed) :])
        else:
            self.line("The whole answer:", DIM)
            self.markdown(answer)

    def _on_step(self, step: Step) -> None:
        task, lines = self._tasks[step.task], call_lines(step.calls)
        if not task.answers:
            if lines and task.id in self._working:
                self._working[task.id] = f"{one_line(task.title, 40)} · {lines[-1]}"
            return
        self.markdown(self._drafts.pop(task.id, _Draft()).pending)
        for line in lines:
            self.line(f"  {line}", DIM)

    def _on_piece(self, piece: Piece) -> None:
        draft = self._drafts.setdefault(piece.task, _Draft())
        if piece.delta.kind == "reset":
            self._discard_draft(piece.task)
        elif piece.delta.kind == "text":
            draft.pending += piece.delta.text
            self._working[piece.task] = "writing"
        else:
            self._working[piece.task] = "thinking"

    def _discard_draft(self, task_id: str) -> None:
        if self._drafts.pop(task_id, _Draft()).printed:
            self.line("That attempt failed. Starting the reply again.", DIM)

    def _show_ask(self) -> None:
        # As plain text: Markdown could hide a part of what is being approved.
        if self.asking:
            self.line(f"\n{asks.full_text(self.asking[1])}\n", ASKING)
