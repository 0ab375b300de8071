"""The people: they ask for work every way there is, and answer what they are asked."""

import asyncio
import random
import re
import time
from collections.abc import Iterator

from bench.processes import Failure
from bench.soak.evidence import Job, Post
from bench.soak.model import brief
from bench.soak.world import PEOPLE, World

_ANYWHERE = ("plain", "effects", "fanout", "background", "filing")
_APPROVALS = ("approved", "declined")
MIX = [
    *(("api", kind) for kind in (*_ANYWHERE, *_APPROVALS, "question", "runaway")),
    *((way, kind) for way in ("slack", "telegram") for kind in (*_ANYWHERE, *_APPROVALS)),
    *(("whatsapp", kind) for kind in ("effects", "fanout")),
    *(("project", kind) for kind in ("handoff", "handoff", "fanout")),
    *((way, kind) for way in ("card", "schedule") for kind in ("effects", "fanout")),
]
_BOARD = "slack:C100"
_JOBS_A_CONVERSATION = 8


class People:
    def __init__(self, world: World, seed: int) -> None:
        self._world, self._evidence = world, world.evidence
        self._random = random.Random(f"{seed}/people")
        self._by_task: dict[str, Job] = {}
        self._pages: dict[str, str] = {}  # Where each place outside the platforms is read.
        self._read: set[str] = set()
        self._pressed: set[tuple[str, str]] = set()
        self._last_card: list[str] = []

    async def set_up(self) -> None:
        call = self._world.call
        await call("POST", "/api/projects", {"name": "soak", "path": str(self._world.workspace)})
        self._channel = (await call("POST", "/api/projects/soak/channels", {"name": "work"}))["id"]
        tick = {"when": "every 1m", "text": brief("tick", "plain"), "agent": "clerk", "to": _BOARD}
        self._tick = (await call("POST", "/api/schedules", tick))["id"]
        self._evidence.ticking = (time.time(), time.time())

    async def work(self, seconds: float, rate: float) -> None:
        """Each of `MIX` in turn, shuffled, so that a short run has them all."""
        async with asyncio.TaskGroup() as asking:
            for number, (way, kind) in zip(range(int(seconds * rate)), self._mix(), strict=False):
                job = Job(f"J{number}", kind, way, time.time())
                person = self._random.choice(PEOPLE.get(way, [""])[-2:])
                asking.create_task(self._ask(job, number, person))
                await asyncio.sleep(self._random.uniform(0, 2 / rate))
        await self._world.call("POST", f"/api/schedules/{self._tick}/pause")
        self._evidence.ticking = (self._evidence.ticking[0], time.time())

    async def attend(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._press_buttons()
            for item in (await self._world.call("GET", "/api/inbox"))["items"]:
                if job := self._by_task.get(item["request"]):
                    job.limited += "reached limits." in item["text"]
                    answer = {"decision": "approve" if job.kind == "approved" else "decline"}
                    if item["kind"] == "question":
                        answer = {"text": f"Left for {job.id}"}
                    await self._world.call("POST", f"/api/tasks/{item['id']}/answer", answer)

    async def read_answers(self, since: float = 0) -> None:
        for place in {job.place for job in self._evidence.jobs if job.at >= since}:
            if path := self._pages.get(place):
                for message in (await self._world.call("GET", path))["messages"]:
                    if message["id"] not in self._read:
                        self._read.add(message["id"])
                        self._evidence.posts.append(Post(time.time(), place, message["text"]))

    def _mix(self) -> Iterator[tuple[str, str]]:
        while True:
            yield from self._random.sample(MIX, len(MIX))

    async def _ask(self, job: Job, number: int, person: str) -> None:
        try:
            await self._send(job, number, person)
        except Failure as refusal:
            self._evidence.complaints.append(f"refused: {job.id}: {refusal}")
        else:
            self._evidence.jobs.append(job)

    async def _send(self, job: Job, number: int, person: str) -> None:
        text, careful = brief(job.id, job.kind), job.kind in _APPROVALS

        async def post(path: str, **body) -> dict:
            return await self._world.call("POST", path, {"id": job.id, **body})

        match job.way:
            case "api":
                # A runaway is stopped with its calls open, which would confuse this model later.
                name = job.id if job.kind == "runaway" else f"c{number // _JOBS_A_CONVERSATION}"
                agent = "careful" if careful else "lead"
                said = await post("/api/chat", conversation=name, text=text, agent=agent)
                self._by_task[said["task"]] = job
                job.place = f"api:{name}"
                self._pages[job.place] = f"/api/chat/{name}/messages"
            case "project":
                said = await post(f"/api/channels/{self._channel}/threads", text=f"@lead {text}")
                job.place = f"project:{said['thread']}"
                self._pages[job.place] = f"/api/threads/{said['thread']}/messages"
            case "card":
                after, job.place = self._last_card, _BOARD
                card = await post("/api/cards", title=text, after=after, to=_BOARD)
                self._last_card = [card["id"]]
            case "schedule":
                job.place = _BOARD
                await post(
                    "/api/schedules", when="in 5 seconds", text=text, agent="clerk", to=_BOARD
                )
            case platform:
                person = PEOPLE[platform][0] if careful else person
                self._world.chats[platform].say(text, sender=person)
                job.place = f"{platform}:{person.replace('U', 'D')}"

    def _press_buttons(self) -> None:
        kinds = {job.id: job.kind for job in self._evidence.jobs}
        for name, chat in self._world.chats.items():
            for post in list(chat.posts):
                if post.buttons and (name, post.id) not in self._pressed:
                    self._pressed.add((name, post.id))
                    approved = kinds[re.search(r"echo (J\d+)", post.text)[1]] == "approved"
                    chat.press(post, "Approve" if approved else "Decline", sender=PEOPLE[name][0])
