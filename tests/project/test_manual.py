"""The manual against the product: its configs, commands, routes and links."""

import re
import runpy
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from coterie.app.application import load_settings
from coterie.app.routers import ROUTERS
from coterie.cli.main import main
from coterie.web.app import create_app
from tests.support.team import running

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WRITTEN = [page for page in PAGES if page.name != "cli.md"]  # That one is made from the commands.

# What a block of config may refer to without defining it.
SURROUNDINGS = {
    "providers": {"local": {"type": "openai", "base_url": "http://127.0.0.1:9/v1"}},
    "agents": {name: {"model": "local/m"} for name in ("lead", "research", "ops", "marketing")},
    "channels": {"wa-marketing": {"type": "whatsappagent", "token_env": "WA_MARKETING_KEY"}},
}
ROUTE = re.compile(
    r"(?P<method>GET|POST|PUT|PATCH|DELETE) (?P<path>/[^?\s]*)\S*"
    r"|(?P<bare>/(?:api/|v1/|a2a|\.well-known/|healthz|metrics|login)[^?\s]*)\S*"
)


def tokens(page, kind):
    blocks = MarkdownIt("js-default").parse(page.read_text())
    return [t for block in blocks for t in (block, *(block.children or ())) if t.type == kind]


def blocks(page, language):
    return [fence.content for fence in tokens(page, "fence") if fence.info == language]


def spans(page):
    return [span.content for span in tokens(page, "code_inline")]


def test_every_config_loads(tmp_path, subtests):
    configs = [(page, text) for page in PAGES for text in blocks(page, "yaml")]
    configs = [found for found in configs if not found[1].startswith("scrape_configs:")]
    assert len(configs) > 15
    yaml = YAML()
    for page, text in configs:
        with subtests.test(page=page.name, text=text):
            config = yaml.load(text)
            for section, entries in SURROUNDINGS.items():
                for name, entry in entries.items():
                    config.setdefault(section, {}).setdefault(name, dict(entry))
            yaml.dump(config, tmp_path / "config.yaml")
            settings = load_settings({"HOME": str(tmp_path), "COTERIE_HOME": str(tmp_path)})
            assert not settings.warnings


def commands_in(script):
    """The arguments of each `coterie` that a shell would run."""
    for line in script.replace("\\\n", " ").splitlines():
        line = re.sub(r"sudo -u coterie|sudo (useradd|systemctl) .*", "", line)  # Its namesakes.
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        arguments = None
        for word in [*lexer, ";"]:
            if arguments is not None and set(word) <= set(lexer.punctuation_chars):
                yield arguments
                arguments = None
            elif arguments is not None:
                arguments.append(word)
            elif word.startswith("ARGS=") and line.startswith("make run"):
                yield shlex.split(word.removeprefix("ARGS="))
            elif re.fullmatch(r"(.*/bin/)?coterie", word):
                arguments = []


def parse(arguments, command=main, parent=None):
    """Everything that the command line does, short of running the command."""
    try:
        context = command.make_context(command.name, list(arguments), parent)
    except click.BadParameter as error:
        is_file = isinstance(error.param.type, click.File | click.Path)
        if is_file and not isinstance(error, click.MissingParameter):
            return  # The reader's own file.
        raise
    if isinstance(command, click.Group) and (rest := [*context._protected_args, *context.args]):
        _, inner, rest = command.resolve_command(context, rest)
        parse(rest, inner, context)


def test_every_command_line_parses(tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    lines = [(p, line) for p in WRITTEN for text in blocks(p, "sh") for line in commands_in(text)]
    assert len(lines) > 50
    for page, line in lines:
        with subtests.test(page=page.name, line=line):
            parse(line)


def test_every_command_named_in_the_text_exists(tmp_path, monkeypatch, subtests):
    monkeypatch.chdir(tmp_path)
    named = [
        (p, line) for p in WRITTEN for s in spans(p) if "coterie " in s for line in commands_in(s)
    ]
    assert len(named) > 40
    for page, line in named:
        with (
            subtests.test(page=page.name, line=line),
            suppress(click.MissingParameter, click.exceptions.NoArgsIsHelpError),
        ):
            parse(line)


@pytest.mark.parametrize("line", ["taks", "tasks shw ID", "tasks --jsn", "tasks stop", "inbox x"])
def test_a_wrong_command_line_would_be_caught(line):
    with pytest.raises(click.UsageError):
        parse(line.split())


async def test_every_route_exists(tmp_path):
    async with running(tmp_path) as team:
        routes = create_app(team.core, [router(team.core) for router in ROUTERS]).routes

    def exists(method, path):
        path = re.sub(r"\{\w+\}|\b[A-Z]{2,}\b", "1", path)
        return any(r.path_regex.match(path) and method in (None, *r.methods) for r in routes)

    named = [found for page in PAGES for found in map(ROUTE.fullmatch, spans(page)) if found]
    documented = [(found["method"], found["path"] or found["bare"]) for found in named]
    table = re.findall(r"^\| [^|]+ \| `(/\S*)` \|", (ROOT / "docs/workspace.md").read_text(), re.M)
    assert len(documented) > 70 and len(table) > 10
    documented += [("GET", address) for address in table]
    assert [route for route in documented if not exists(*route)] == []
    assert not exists("GET", "/api/nothing") and not exists("DELETE", "/api/inbox")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_resolves():
    broken = []
    for page in (*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("examples/*/README.md")):
        links = [link.attrs["href"] for link in tokens(page, "link_open")]
        for link in links + [image.attrs["src"] for image in tokens(page, "image")]:
            if not link.startswith(("https:", "http:", "mailto:")):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                if not target.exists() or (anchor and anchor not in anchors(target)):
                    broken.append(f"{page.name}: {link}")
    assert broken == []


def test_the_code_map_names_the_layers_and_real_files():
    page = ROOT / "docs/code-map.md"
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    rows = re.findall(r"^\| (`[^|]*`) \|", page.read_text(), re.M)
    layers = [row.replace("`", "").replace(",", " |") for row in rows]
    assert layers == contracts["contracts"][0]["layers"]
    for path in (span for span in spans(page) if "/" in span):
        assert (ROOT / "src/coterie" / path).exists() or (ROOT / path).exists(), path


def test_the_settings_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/settings_docs.py")
    assert script["PAGE"].read_text() == script["page"](), "Run scripts/settings_docs.py."
    assert "|  |\n" not in script["page"](), "Give each setting a comment."
