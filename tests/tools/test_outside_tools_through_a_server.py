"""The web, the browser and MCP as agents meet them: behind the policy of a real server."""

import asyncio
import re
import sys

from tests.fakes import mcp_server
from tests.fakes.provider import Reply, call
from tests.support.outside import need_program
from tests.support.scripts import obeying, order
from tests.support.server import serving
from tests.support.sites import serving as site_serving
from tests.support.team import running

PAGES = {
    "/teas/": """<title>Teas</title><body><script>
        document.body.innerHTML = '<a href="../녹차 (new)?a=1&b=2#top">Green</a>'
        </script><iframe src=/shops/list></iframe>""",
    "/녹차 (new)": "<p>Brew at 70 degrees. <iframe src=/shops/list></iframe>",
    "/shops/list": "<a href='http://['>Broken</a><a href=seoul>Shop</a>",
    "/shops/seoul": "<p>Open until six.",
}


def researcher(seen):
    """It follows the links that it is shown, as one that cannot click must."""
    links = re.findall(r"/url: (.*)", "".join(seen.results))
    match sum(turn.role == "assistant" for turn in seen.messages):
        case 0:
            return Reply(calls=[call("browser_open", url=seen.last_user.split()[0])])
        case 1:
            return Reply(calls=[call("browser_open", url=links[0])])
        case 2:
            return Reply(calls=[call("web_fetch", url=links[-1])])
        case 3:
            saving = call("memory_save", text=seen.results[0])
            return Reply(
                calls=[call("browser_screenshot"), saving, call("browser_click", ref="e1")]
            )
    return "\n".join(turn.text for turn in seen.messages if turn.role == "tool")


async def test_a_read_only_researcher_follows_links_without_approvals(tmp_path):
    need_program("chromium")
    agents = {"research": {"permission": "read-only", "toolsets": ["core", "memory", "browser"]}}

    def research(site):
        network = {"allow_private": [site.address]}
        with serving(tmp_path, researcher, agents=agents, network=network) as server:
            task = server.until(server.say(site.url("/teas/")), "done", "failed", "waiting")
            assert task["status"] == "done", server.get("/api/inbox")
            server.stop()
            return task["result"], server.fake.requests[-1]

    async with site_serving(PAGES) as site:
        result, seen = await asyncio.to_thread(research, site)
    for expected in ("Brew at 70", "Open until six", "Screenshot of", "unvetted"):
        assert expected in result
    assert "browser_click" not in seen.tools and "Denied: You are read-only" in result


def test_an_mcp_effect_waits_for_approval_across_a_crash_and_runs_once(tmp_path):
    slow = f'test -e {tmp_path}/restarted && sleep 6; exec "$0" "$1" 30'
    shop = {"command": "sh", "args": ["-c", slow, sys.executable, mcp_server.__file__]}
    agents = {"lead": {"toolsets": ["mcp:shop"]}}
    effects = tmp_path / "effects"
    orders = (
        order("mcp__shop__search_tools", query="crash"),
        order("mcp__shop__call_tool", name="crash", arguments={"path": str(effects)}),
        order("mcp__shop__call_tool", name="add", arguments={"a": 20, "b": 22}),
    )
    with serving(tmp_path, obeying, agents=agents, mcp_servers={"shop": shop}) as server:
        task = server.say("".join(orders))
        server.until(task, "waiting")
        server.kill()
        (tmp_path / "restarted").touch()
        server.start()
        (item,) = server.get("/api/inbox")["items"]
        server.post(f"/api/tasks/{item['id']}/answer", decision="approve")
        assert server.settled(task)["result"] == "42"
        assert "may or may not" in server.fake.requests[-2].results[0]
    assert effects.read_text() == "x"


async def test_a_link_needs_no_approval_wherever_on_a_long_page_it_stands(tmp_path):
    filler = "<p>Tea is a drink.</p>" * 300
    pages = {
        "/": f"{filler}<b><a href=/green_(tea)>녹차</a></b>는{filler}",
        "/green_(tea)": "Found",
    }

    def script(seen):
        result = "".join(seen.results)
        if link := re.search(r"http://\S+/green_\S+?(?:\)|%29)", result):
            return Reply(calls=[call("web_fetch", url=link[0])])
        if excerpt := re.search(r'read_output\("(.+?)"', result):
            return Reply(calls=[call("read_output", id=excerpt[1], offset=4000)])
        return result or Reply(calls=[call("web_fetch", url=site.url())])

    async with site_serving(pages) as site:
        config = {"network": {"allow_private": [site.address]}, "models": {"m": {"window": 16_000}}}
        async with running(tmp_path, script, **config) as team:
            task = await team.ask("Find it", can_answer=False)
    assert task.outcome.text == "Found" and len(team.fake.requests) == 4
