"""Any agent that speaks the Agent Client Protocol."""

import asyncio
import re
import shlex
import shutil

import msgspec

from coterie.coders.acp_settings import refuse_own_settings
from coterie.coders.confinement import Confinement
from coterie.coders.link import Json, Peer, ProgramError, Refusal
from coterie.coders.own_calls import Step, on_files, on_shell
from coterie.coders.process import Process, started
from coterie.coders.team_server import FILE_AND_SHELL_TOOLS, NAME, Launch, team_server
from coterie.coders.turn import SessionLost, Turn
from coterie.domain.models import Usage
from coterie.domain.settings import AcpAgentSettings
from coterie.domain.tools import Intent, Risk, Seat
from coterie.domain.transcript import estimate_tokens
from coterie.tools.sandbox.wrapping import sandbox_problem

_VERSION = 1
_SIGN_IN_NEEDED = -32000
_ASKING_MODES = ("ask", "manual", "read-only", "default")
_FILE_KINDS = {
    "read": ("read_file", Risk.READ),
    "search": ("grep", Risk.READ),
    "edit": ("edit_file", Risk.WRITE),
    "delete": ("edit_file", Risk.WRITE),
    "move": ("edit_file", Risk.WRITE),
}
# Agents spell an MCP tool's name in these ways. A command cannot pass as one: its kind differs.
_TEAM_TOOL = re.compile(
    rf"(?:Tool: |mcp\W+|mcp_+)?{NAME}(?:__|[_./:])\w+|\w+ \({NAME} MCP Server\)"
)
_STOPS = {
    "max_tokens": "Its answer reached the model's output limit.",
    "max_turn_requests": "It reached its own limit of model calls.",
    "refusal": "It refused to go on.",
    "cancelled": "It cancelled its turn.",
}


def problem(agent: AcpAgentSettings) -> str | None:
    """Why it cannot be started. Blocks."""
    if not shutil.which(agent.command):
        return f"There is no program `{agent.command}`. Install it, or correct `command`."
    if why := sandbox_problem():
        return f"Only a sandbox can keep an ACP agent from Coterie's secrets. {why}"
    return None


async def converse(turn: Turn) -> None:
    settings, name = turn.seat.settings, turn.job.chain[0].partition("/")[2]
    if not (agent := settings.config.acp_agents.get(name)):
        raise ProgramError(f"'{name}' is no longer under acp_agents. Put it back, then retry.")
    if why := await asyncio.to_thread(problem, agent):
        raise ProgramError(why)
    if not agent.trust_workspace:
        await asyncio.to_thread(refuse_own_settings, turn.seat)
    confinement = await asyncio.to_thread(Confinement.plan, turn.seat)
    passed = {key: value for key in agent.pass_env if (value := settings.secrets.get(key))}
    argv = [*confinement.wrapper, shutil.which(agent.command) or agent.command, *agent.args]
    async with (
        team_server(turn, FILE_AND_SHELL_TOOLS) as server,
        started(argv, turn.seat.workspace, confinement.env | passed) as process,
    ):
        await _Agent(turn, process).converse(server, agent.mode)


class _Agent:
    def __init__(self, turn: Turn, process: Process) -> None:
        self._turn, self._process = turn, process
        self._peer = Peer(process.link, turn.spawn)
        self._session = ""
        self._prompting = False  # Updates before that replay the session's history.
        self._over = self._cancelled = False
        self._context: int | None = None  # The size that it last reported.
        self._calls: dict[str, Json] = {}
        self._closed: set[str] = set()

    async def converse(self, server: Launch, mode: str | None) -> None:
        turn, request = self._turn, self._peer.request
        turn.spawn(self._listen())
        hello = await request(
            "initialize",
            protocolVersion=_VERSION,
            clientCapabilities={},
            clientInfo={"name": NAME, "version": "1"},
        )
        if (version := hello.get("protocolVersion")) != _VERSION:
            raise ProgramError(
                f"It speaks version {version} of ACP, and Coterie speaks {_VERSION}."
            )
        can = hello.get("agentCapabilities") or {}
        await self._choose_mode(await self._open(can, server), mode)
        prompt = self._prompt(bool((can.get("promptCapabilities") or {}).get("image")))
        await turn.begin(self._session)
        self._prompting, self._process.interrupt = True, self._cancel
        turn.spawn(turn.keep_steering(self._steer, lambda: not (turn.busy or self._over)))
        ended = await request("session/prompt", sessionId=self._session, prompt=prompt)
        self._over, self._process.interrupt = True, None
        if self._context is None:
            read = turn.job.journal.transcript.tokens + estimate_tokens(turn.instructions)
            turn.meter.spend(
                Usage(model=turn.meter.model, input=read, output=estimate_tokens(turn.text))
            )
        stop = ended["stopReason"]
        if stop != "end_turn" and not (stop == "cancelled" and self._cancelled):
            raise ProgramError(_STOPS.get(stop, f"It stopped: {stop}."))

    async def _open(self, can: Json, server: Launch) -> Json:
        turn, request = self._turn, self._peer.request
        env = [{"name": name, "value": value} for name, value in server.env.items()]
        team = {"name": NAME, "command": server.command, "args": server.args, "env": env}
        place = {"cwd": str(turn.seat.workspace), "mcpServers": [team]}
        self._session = turn.bookmark.session
        resumes = (can.get("sessionCapabilities") or {}).get("resume") is not None
        try:
            if not self._session:
                opened = await request("session/new", **place)
                self._session = opened["sessionId"]
                return opened
            if resumes or can.get("loadSession"):
                method = "session/resume" if resumes else "session/load"
                return await request(method, sessionId=self._session, **place)
        except Refusal as refusal:
            if refusal.code == _SIGN_IN_NEEDED:
                raise ProgramError(f"{refusal}. Run it yourself once to sign in.") from None
            if not self._session:
                raise
        raise SessionLost

    async def _choose_mode(self, opened: Json, wanted: str | None) -> None:
        """An agent's default mode may never ask, and it may forget its mode between processes."""
        option = next(
            (o for o in opened.get("configOptions") or () if o.get("category") == "mode"), None
        )
        if option:
            modes = [
                c["value"] for group in option["options"] for c in group.get("options", [group])
            ]
        else:
            modes = [mode["id"] for mode in (opened.get("modes") or {}).get("availableModes", ())]
        if not modes and not wanted:
            return
        mode = wanted or next((mode for mode in _ASKING_MODES if mode in modes), None)
        if mode not in modes:
            raise ProgramError(
                "Set `mode` under acp_agents to the mode in which it asks before it acts. "
                f"It has: {', '.join(modes) or 'none'}."
            )
        if option:
            await self._peer.request(
                "session/set_config_option",
                sessionId=self._session,
                configId=option["id"],
                value=mode,
            )
        else:
            await self._peer.request("session/set_mode", sessionId=self._session, modeId=mode)

    def _prompt(self, sees: bool) -> list[Json]:
        turn = self._turn
        texts = [turn.news.text]
        if turn.new_instructions:
            texts.insert(0, f"[Your instructions, replacing any earlier]\n{turn.instructions}\n\n")
        images = [{"type": "image", "mimeType": t, "data": data} for t, data in turn.news.images]
        if images and not sees:
            texts, images = [*texts, "[The attached images cannot be passed to you.]"], []
        return [*({"type": "text", "text": text} for text in texts), *images]

    async def _listen(self) -> None:
        await self._peer.serve(self._answer, self._notice)
        if not (self._over or self._process.dismissed):
            raise self._process.died()

    async def _steer(self, text: str) -> bool:
        """ACP has no way into a turn, so the turn ends and the next one carries the message."""
        self._cancel()
        return False

    def _cancel(self) -> None:
        self._cancelled = True
        self._peer.notify("session/cancel", sessionId=self._session)

    async def _notice(self, method: str, params: Json) -> None:
        if method != "session/update" or not self._prompting:
            return
        match update := params["update"]:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}:
                self._turn.say(text)
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": text}}:
                self._turn.think(text)
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                await self._progress(self._merge(update))
            case {"sessionUpdate": "usage_update"}:
                self._spend(update)

    def _spend(self, update: Json) -> None:
        """Its counts are running totals for the session, which some agents start again."""
        turn, before, cost = self._turn, self._turn.bookmark, update.get("cost") or {}
        # A model call changes the context's size, so the same size again is no further call.
        tokens, usd = (0 if update["used"] == self._context else update["used"]), None
        self._context = update["used"]
        if total := (update.get("cumulativeUsage") or {}).get("totalTokens"):
            tokens = total - before.tokens if total >= before.tokens else total
            turn.mark(tokens=total)
        if cost.get("currency") == "USD":
            usd = cost["amount"] - before.usd if cost["amount"] >= before.usd else cost["amount"]
            turn.mark(usd=cost["amount"])
        turn.meter.spend(Usage(model=turn.meter.model, input=tokens, usd=usd))

    def _merge(self, update: Json) -> Json:
        call = self._calls.setdefault(update["toolCallId"], {})
        call.update((key, value) for key, value in update.items() if value is not None)
        return call

    async def _progress(self, call: Json) -> None:
        ident, status = call["toolCallId"], call.get("status", "pending")
        if status == "pending" or ident in self._closed or _is_team_tool(call):
            return
        self._turn.observe(ident, _step(self._turn.seat, call))
        if status != "in_progress":
            self._closed.add(ident)
            outside = _reads_the_web(call)  # What it has told of the call may have grown.
            await self._turn.finish(ident, _output(call), error=status == "failed", outside=outside)

    async def _answer(self, method: str, params: Json) -> Json | None:
        if method != "session/request_permission":
            return None
        call = self._merge(params["toolCall"])
        options = {option["kind"]: option["optionId"] for option in params["options"]}
        if "allow_once" not in options:
            raise ProgramError("It offers no way to allow a single call, so none can be allowed.")
        allowed, told = not self._cancelled, len(self._turn.job.journal.transcript.messages)
        if allowed and not _is_team_tool(call):
            allowed = await self._turn.ask(call["toolCallId"], _step(self._turn.seat, call)) is None
        if not allowed:
            self._closed.add(call["toolCallId"])
            # A rejection carries no reason, so the turn ends and the next one gives it.
            self._turn.tell_later(told)
            self._cancel()
            return {"outcome": {"outcome": "cancelled"}}
        return {"outcome": {"outcome": "selected", "optionId": options["allow_once"]}}


def _is_team_tool(call: Json) -> bool:
    named = _TEAM_TOOL.fullmatch(call.get("name") or call.get("title", ""))
    return bool(named) and call.get("kind", "other") == "other"


def _step(seat: Seat, call: Json) -> Step:
    kind, title, given = call.get("kind", "other"), call.get("title", ""), call.get("rawInput")
    fields = given if isinstance(given, dict) else {}
    diffs = [part for part in call.get("content", ()) if part["type"] == "diff"]
    shown = diffs or given
    detail = (
        f"{title}\n{msgspec.json.encode(shown, order='sorted').decode() if shown else ''}".strip()
    )
    paths = list(dict.fromkeys(place["path"] for place in (*call.get("locations", ()), *diffs)))
    intent = Intent(tool=call.get("name") or title or kind, risk=Risk.EXTERNAL, preview=detail)
    if kind == "execute":
        command = fields.get("command") or detail
        intent = on_shell(shlex.join(command) if isinstance(command, list) else str(command), True)
    elif kind == "fetch":
        url = str(fields["url"]) if fields.get("url") else None
        tool = "web_fetch" if url else "web_search"
        intent = Intent(tool=tool, risk=Risk.WEB, url=url, preview=detail)
    elif kind == "think":
        intent = Intent(tool=kind, risk=Risk.NONE)
    elif kind in _FILE_KINDS and paths:
        intent = on_files(seat, *_FILE_KINDS[kind], paths, detail)
    return Step(kind, {"title": title, **fields}, intent, _reads_the_web(call))


def _reads_the_web(call: Json) -> bool:
    """No proxy sees its commands, so one that names a URL is taken to have read it."""
    kind = call.get("kind")
    named = f"{call.get('title')} {call.get('rawInput')}"
    return kind == "fetch" or (kind == "execute" and "://" in named)


def _output(call: Json) -> str:
    parts = (part.get("content", {}).get("text") for part in call.get("content", ()))
    return "\n".join(filter(None, parts)) or str(call.get("rawOutput") or call["status"])
