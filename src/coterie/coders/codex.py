"""Codex, over the JSON-RPC of `codex app-server`. It asks only to leave its sandbox."""

import asyncio
import os
import shlex
import tomllib
from pathlib import Path

from coterie.coders.confinement import Confinement
from coterie.coders.executor import CodingAgent
from coterie.coders.link import Json, Peer, ProgramError, Refusal
from coterie.coders.own_calls import Step, on_files, on_shell
from coterie.coders.process import Process, started
from coterie.coders.team_server import FILE_AND_SHELL_TOOLS, NAME, Launch, team_server
from coterie.coders.turn import SessionLost, Turn
from coterie.config.programs import CODEX
from coterie.domain.clock import Clock
from coterie.domain.execution import Executor
from coterie.domain.models import Usage
from coterie.domain.settings import Permission
from coterie.domain.tools import Risk, Seat

SIGN_IN = ("CODEX_API_KEY", "CODEX_ACCESS_TOKEN")
_DAY = 86_400
# Each would act past the policy, the limits or the taint.
_FEATURES_OFF = (
    "hooks", "plugins", "apps", "multi_agent", "goals", "memories", "browser_use", "computer_use",
    "image_generation", "tool_suggest", "shell_snapshot", "skill_mcp_dependency_install",
    "unbounded_connection_retries",
)  # fmt: skip


def executor(clock: Clock) -> Executor:
    return CodingAgent(_converse, clock)


async def _converse(turn: Turn) -> None:
    program, own, confinement = await asyncio.to_thread(_plan, turn.seat)
    own_tools = bool(confinement.wrapper) and _may_use_own_tools(turn.seat)
    async with team_server(turn, FILE_AND_SHELL_TOOLS if own_tools else ()) as server:
        flags = [f"-cfeatures.{name}=false" for name in _FEATURES_OFF]
        argv = [*confinement.wrapper, program, "app-server", *flags]
        async with started(argv, Path("/"), confinement.env) as process:
            config = _config(turn, own, confinement, server, own_tools)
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
    return program, own, Confinement.plan(seat, _sign_in(own))


def own_config() -> Json:
    path = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise ProgramError(f"{path} cannot be read: {error}. Fix it, then retry.") from None


def own_provider(own: Json) -> Json:
    """The entry of the user's chosen model provider, unless that is a built-in one."""
    return dict(own.get("model_providers", {}).get(own.get("model_provider"), {}))


def _sign_in(own: Json) -> list[str]:
    return [*SIGN_IN, *filter(None, [own_provider(own).get("env_key")])]


def _config(turn: Turn, own: Json, limits: Confinement, server: Launch, own_tools: bool) -> Json:
    seat = turn.seat
    files = {":root": "read"}
    if own_tools and seat.permission in (Permission.WORKSPACE, Permission.FULL):
        files |= dict.fromkeys([":tmpdir", *limits.writable], "write")
        files |= dict.fromkeys(limits.protected, "read")
    files |= dict.fromkeys(limits.hidden, "deny")
    team = {
        "command": server.command,
        "args": server.args,
        "env": server.env,
        "required": True,
        "tool_timeout_sec": _DAY,
        "default_tools_approval_mode": "approve",  # Coterie judges each call itself.
    }
    others = {name: {"enabled": False} for name in own.get("mcp_servers", {})}
    folders = map(str, (seat.workspace, *seat.workspace.parents))
    return {
        "default_permissions": NAME,
        "permissions": {NAME: {"filesystem": files, "network": {"enabled": False}}},
        "projects": {folder: {"trust_level": "untrusted"} for folder in folders},
        "mcp_servers": others | {NAME: team},
        "web_search": "disabled",
        "features.shell_tool": own_tools,
        "features.view_image": own_tools,
        "allow_login_shell": False,
        "project_doc_max_bytes": 0,  # The briefing holds AGENTS.md already.
        "shell_environment_policy.exclude": _sign_in(own),
    }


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
        turn.spawn(turn.keep_steering(self._steer, lambda: not self._ended.done()))
        ended = await self._ended
        if ended["status"] != "completed":
            error = ended.get("error") or {"message": f"Its turn was {ended['status']}."}
            limited = error.get("codexErrorInfo") == "usageLimitExceeded"
            raise turn.failure(error["message"], self._resets_at if limited else None)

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
        turn.mark(session=self._thread)
        await turn.meter.name_model("openai", opened["model"])

    async def _listen(self) -> None:
        await self._peer.serve(self._answer, self._notice)
        if not self._ended.done():
            raise self._process.died()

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
        read, written = last["cachedInputTokens"], last.get("cacheWriteInputTokens", 0)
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
        return Step("shell", {"command": command}, on_shell(command, unsandboxed))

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
