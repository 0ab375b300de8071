"""Codex, over the JSON-RPC of `codex app-server`. It asks only to leave its sandbox."""

import asyncio
import os
import shlex
from pathlib import Path

from coterie.coders.codex_config import FEATURES_OFF, file_access, overrides, own_config, sign_in
from coterie.coders.confinement import Confinement
from coterie.coders.link import Json, Peer, ProgramError, Refusal
from coterie.coders.own_calls import Step, on_files, on_shell
from coterie.coders.process import Process, started
from coterie.coders.team_server import FILE_AND_SHELL_TOOLS, NAME, team_server
from coterie.coders.turn import SessionLost, Turn
from coterie.config.programs import CODEX
from coterie.domain.models import Usage
from coterie.domain.tools import Risk, Seat


async def converse(turn: Turn) -> None:
    seat = turn.seat
    program, own, confinement = await asyncio.to_thread(_plan, seat)
    own_tools = bool(confinement.wrapper) and _may_use_own_tools(seat)
    flags = [f"-cfeatures.{name}=false" for name in FEATURES_OFF]
    argv = [*confinement.wrapper, program, "app-server", *flags]
    async with (
        file_access(seat, confinement.scratch, own_tools) as files,
        team_server(turn, FILE_AND_SHELL_TOOLS if own_tools else ()) as server,
        started(argv, Path("/"), confinement.env) as process,
    ):
        config = overrides(seat, own, server, confinement.scratch, files, own_tools)
        await _Codex(turn, process).converse(config)


def _may_use_own_tools(seat: Seat) -> bool:
    """Its sandboxed commands run unasked, so a seat whose calls each need a ruling gets ours."""
    role = seat.task.spec.subagent
    listed = bool(role and (role.tools is not None or role.disallowed))
    return "core" in seat.toolsets and not listed


def _plan(seat: Seat) -> tuple[str, Json, Confinement]:
    if not (program := CODEX.find(os.environ)):
        raise ProgramError(CODEX.missing)
    own = own_config()
    return program, own, Confinement.plan(seat, sign_in(own))


class _Codex:
    def __init__(self, turn: Turn, process: Process) -> None:
        self._turn, self._process = turn, process
        self._peer = Peer(process.link, turn.spawn)
        self._thread = self._turn_id = ""
        self._patches: dict[str, Json] = {}
        self._resets_at: float | None = None
        self._ended: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

    async def converse(self, config: Json) -> None:
        turn, request = self._turn, self._peer.request
        turn.spawn(self._listen())
        await request("initialize", clientInfo={"name": NAME, "version": "1"})
        self._peer.notify("initialized")
        await self._open(config)
        images = [{"type": "image", "url": f"data:{t};base64,{d}"} for t, d in turn.news.images]
        effort = "xhigh" if turn.job.effort == "max" else turn.job.effort
        content = [_text(turn.news.text), *images]
        begun = await request("turn/start", threadId=self._thread, input=content, effort=effort)
        self._turn_id = begun["turn"]["id"]
        self._process.interrupt = self._interrupt
        turn.spawn(turn.keep_steering(self._steer, lambda: not self._ended.done()))
        ended = await self._ended
        self._process.interrupt = None
        if ended["status"] != "completed":
            error = ended.get("error") or {"message": f"Its turn was {ended['status']}."}
            limited = error.get("codexErrorInfo") == "usageLimitExceeded"
            raise turn.failure(error["message"], self._resets_at if limited else None)
        # It writes a turn out before it reports the end, and would idle for 2 s on its way out.
        self._process.saved = True

    async def _open(self, config: Json) -> None:
        turn, request = self._turn, self._peer.request
        settings = {
            "cwd": str(turn.seat.workspace),
            "model": turn.job.chain[0].partition("/")[2] or None,
            "approvalPolicy": "on-request",
            "approvalsReviewer": "user",
            "developerInstructions": turn.instructions,
            "config": config,
        }
        if not (thread := turn.bookmark.session):
            opened = await request("thread/start", **settings)
        else:
            try:
                opened = await request(
                    "thread/resume", threadId=thread, excludeTurns=True, **settings
                )
            except Refusal:
                raise SessionLost from None
            if turn.new_instructions:
                text = f"These instructions replace the earlier ones.\n\n{turn.instructions}"
                content = [{"type": "input_text", "text": text}]
                item = {"type": "message", "role": "developer", "content": content}
                await request("thread/inject_items", threadId=thread, items=[item])
        self._thread = opened["thread"]["id"]
        await turn.begin(self._thread)
        await turn.meter.name_model("openai", opened["model"])

    async def _listen(self) -> None:
        await self._peer.serve(self._answer, self._notice)
        if not (self._ended.done() or self._process.dismissed):
            raise self._process.died()

    def _interrupt(self) -> None:
        self._peer.post("turn/interrupt", threadId=self._thread, turnId=self._turn_id)

    async def _steer(self, text: str) -> bool:
        try:
            await self._peer.request(
                "turn/steer",
                threadId=self._thread,
                expectedTurnId=self._turn_id,
                input=[_text(text)],
            )
        except Refusal:
            return False
        return True

    async def _notice(self, method: str, params: Json) -> None:
        turn = self._turn
        match method:
            case "item/agentMessage/delta":
                turn.say(params["delta"])
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta":
                turn.think(params["delta"])
            case "item/started":
                self._begun(params["item"])
            case "item/completed":
                await self._completed(params["item"])
            case "turn/started":
                self._turn_id = params["turn"]["id"]
            case "thread/tokenUsage/updated" if params["turnId"] == self._turn_id:
                self._spend(params["tokenUsage"])
                # The count comes after the reply's calls. With no answer yet, it goes on.
                if not turn.text:
                    await turn.meter.reserve()
            case "account/rateLimits/updated":
                windows = filter(None, map(params["rateLimits"].get, ("primary", "secondary")))
                resets = [w.get("resetsAt") or 0 for w in windows if w["usedPercent"] >= 100]
                self._resets_at = max(resets, default=None)
            case "error" if params.get("willRetry"):
                turn.take_back()
            case "turn/completed" if not self._ended.done():
                self._ended.set_result(params["turn"])

    def _spend(self, usage: Json) -> None:
        if (total := usage["total"]["totalTokens"]) == self._turn.bookmark.tokens:
            return  # It repeats the last count when only its rate limits have changed.
        self._turn.mark(tokens=total)
        last, meter = usage["last"], self._turn.meter
        read, written = last["cachedInputTokens"], last.get("cacheWriteInputTokens") or 0
        fresh, output = last["inputTokens"] - read - written, last["outputTokens"]
        meter.spend(
            Usage(
                model=meter.model, input=fresh, output=output, cache_read=read, cache_write=written
            )
        )

    def _begun(self, item: Json) -> None:
        match item["type"]:
            case "agentMessage":
                self._turn.new_paragraph()
            case "fileChange":
                self._patches[item["id"]] = item
            case "commandExecution" if item.get("processId"):
                self._turn.observe(item["id"], self._command(item, unsandboxed=False))

    async def _completed(self, item: Json) -> None:
        turn, ident = self._turn, item["id"]
        failed = item.get("status") != "completed"
        match item["type"]:
            case "agentMessage" if not turn.text:
                turn.say(item["text"])
            case "commandExecution" if item["status"] != "declined":
                turn.observe(ident, self._command(item, unsandboxed=False))
                code = f"\n[Exit code {item.get('exitCode')}.]" if failed else ""
                await turn.finish(
                    ident, f"{item.get('aggregatedOutput') or ''}{code}", error=failed
                )
            case "fileChange" if item["status"] != "declined":
                turn.observe(ident, self._patch(self._patches.pop(ident, item)))
                await turn.finish(ident, f"The patch {item['status']}.", error=failed)

    async def _answer(self, method: str, params: Json) -> Json | None:
        match method:
            case "item/commandExecution/requestApproval" if params.get("command"):
                step = self._command(params, unsandboxed=True)
            case "item/fileChange/requestApproval" if params["itemId"] in self._patches:
                step = self._patch(self._patches[params["itemId"]])
            case "item/commandExecution/requestApproval" | "item/fileChange/requestApproval":
                return {"decision": "decline"}
            case "mcpServer/elicitation/request":
                return {"action": "decline"}
            case _:
                return None
        if refusal := await self._turn.ask(params["itemId"], step):
            # A decision carries no reason, so that goes as a message.
            await self._steer(f"[Coterie, about your last call] {refusal}")
        return {"decision": "decline" if refusal else "accept"}

    def _command(self, item: Json, unsandboxed: bool) -> Step:
        command, folder = item["command"], item.get("cwd")
        if folder and Path(folder) != self._turn.seat.workspace:
            command = f"cd {shlex.quote(folder)} && {command}"
        # Leaving its sandbox is its only way to the network, and no proxy sees what it reads there.
        return Step("shell", {"command": command}, on_shell(command, unsandboxed), unsandboxed)

    def _patch(self, item: Json) -> Step:
        changes = item["changes"]
        paths = [path for c in changes for path in (c["path"], c["kind"].get("move_path")) if path]
        diff = "\n".join(f"{c['kind']['type']} {c['path']}\n{c['diff']}" for c in changes)
        adds = all(change["kind"]["type"] == "add" for change in changes)
        tool = "write_file" if adds else "edit_file"
        return Step(
            "apply_patch", {"diff": diff}, on_files(self._turn.seat, tool, Risk.WRITE, paths, diff)
        )


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
