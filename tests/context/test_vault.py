import hashlib
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.context import drafts, kinds, records
from coterie.context.config import Mode
from coterie.context.drafts import Author, Draft
from coterie.context.vault import Vault
from coterie.domain.errors import Conflict, Forbidden, Invalid
from tests.support.outside import public_data

BUILDER = Author(member="builder", task="t_1")


def decision(title="Use SQLite", text="One file.", **fields):
    return Draft(kind="decision", title=title, text=text, **fields)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def vault(tmp_path):
    vault = Vault(tmp_path, now=lambda: 1_800_000_000.5)
    assert vault.initialise()
    return vault


def test_constants_are_whyves(vault, tmp_path):
    model = json.loads(public_data("whyve", "model.json").read_text())
    assert model["kinds"] == kinds.KINDS
    assert tuple(header["key"] for header in model["common"]) == kinds.COMMON_HEADERS
    schemas = [model[name] for name in ("protocol", "root_index_schema", "area_index_schema")]
    assert schemas == [kinds.PROTOCOL, kinds.ROOT_SCHEMA, kinds.AREA_SCHEMA]
    limits = [model["limits"][name] for name in ("body_bytes", "archive_bytes", "source_entries")]
    assert limits == [kinds.BODY_BYTES, kinds.ARCHIVE_BYTES, kinds.MAX_SOURCES]
    area = json.loads((tmp_path / ".whyve/owners/registry.json").read_text())["areas"]["decision"]
    compact = json.dumps(
        model["kinds"]["decision"], sort_keys=True, ensure_ascii=False, separators=(",", ":")
    )
    assert area["descriptor_digest"] == "sha256:" + hashlib.sha256(compact.encode()).hexdigest()


def test_the_bytes_of_a_record_and_its_row(vault, tmp_path):
    draft = decision("A [b] (c)", "x · y\n## rationale\nWhy.", scope="API/Auth", keywords=("a;b",))
    record = vault.write(draft, Author(member="builder", said="Go — now"), "k")
    assert (tmp_path / "context/decision/2027-01-15-A-b-(c).md").read_text() == (
        '---\ntitle: "A [b] (c)"\nsummary: "x · y"\nkind: "decision"\nscope: "api/auth"\n'
        'key: "a-b-c"\nkeywords: ["a;b"]\ncreated_at: "2027-01-15T08:00:00+00:00"\n'
        f'id: "{record.id}"\nschema: "context-decision/v2"\nstate: "current"\n'
        'authorization_source: "user"\ncoterie.author: "agent/builder"\n---\n\n'
        "## Decision\n\nx · y\n\n## Rationale\n\nWhy.\n\n"
        "## Sources\n\n- authorization: Go \\— now\n"
    )
    assert (
        rf"- [A \[b\] (c)](2027-01-15-A-b-%28c%29.md) · x \· y · id={record.id}; kind=decision; "
        r"state=current; scope=api/auth; key=a-b-c; created=2027-01-15T08:00:00+00:00; "
        r"updated=; keywords=a\;b"
    ) in (tmp_path / "context/decision/decision.index.md").read_text().split("\n")


def test_supersede_retire_and_list(vault):
    old = vault.write(decision(scope="db"), BUILDER, "1")
    with pytest.raises(Conflict, match=old.id):
        vault.write(decision(scope="db/cache"), BUILDER, "2")
    new = vault.write(decision("Use PostgreSQL", supersedes=old.id), Author(member="lead"), "2")
    assert (new.scope, new.key, vault.get(old.id).successor) == ("db", "use-sqlite", new.id)
    assert vault.find().records == [new]
    assert [r.id for r in vault.find(author="builder", current=False).records] == [old.id]
    assert vault.find(kind="observation").records == []
    with pytest.raises(Conflict, match="history"):
        vault.write(decision(supersedes=old.id), BUILDER, "3")
    assert vault.retire(new.id, "Dropped.") == vault.retire(new.id, "Dropped.")
    assert vault.get(new.id).header("lifecycle_reason") == "withdrawn"
    assert vault.find().records == []


def test_recall_ranks_and_knows_word_forms(vault):
    for title, text in [("Caching", "The database."), ("Database", "x"), ("저장소를 쓴다", "y")]:
        vault.write(decision(title, text), BUILDER, title)
    assert [r.title for r in vault.find("databases").records] == ["Database", "Caching"]
    assert [r.title for r in vault.find("저장소는").records] == ["저장소를 쓴다"]


def test_an_older_vault_is_read_and_never_written(tmp_path):
    shutil.copytree(public_data("whyve", "v2-vault"), tmp_path, dirs_exist_ok=True)
    before, vault = files(tmp_path), Vault(tmp_path)
    assert not vault.initialise()
    found = vault.find(current=None)
    assert (len(found.records), found.problems, vault.config().mode) == (5, [], Mode.ADAPTIVE)
    assert [r.key for r in vault.find(author="builder").records] == ["continuity"]
    assert "## 내부 제목" in vault.find(kind="snapshot").records[0].sections[0][1]
    with pytest.raises(Forbidden, match="older format"):
        vault.write(decision(), BUILDER, "1")
    assert files(tmp_path) == before


def test_other_files_and_an_existing_vault_are_left_alone(tmp_path):
    (tmp_path / "context/decision").mkdir(parents=True)
    (tmp_path / "context/decision/notes.md").write_text("Mine. See ctx_1.")
    before, vault = files(tmp_path), Vault(tmp_path)
    assert vault.initialise()
    vault.set_mode(Mode.AUTO)
    vault.write(decision(), BUILDER, "1")
    after = files(tmp_path)
    assert not vault.initialise()
    assert before.items() <= after.items() == files(tmp_path).items()
    assert vault.config().mode is Mode.AUTO


@pytest.mark.parametrize("name", ["context", ".whyve", ".whyve-runtime", "context/decision"])
def test_links_are_refused(vault, tmp_path, name):
    (tmp_path / name).rename(tmp_path / "elsewhere")
    (tmp_path / name).symlink_to(tmp_path / "elsewhere")
    before = files(tmp_path / "elsewhere")
    with pytest.raises(Forbidden, match="symbolic link"):
        vault.write(decision(), BUILDER, "1")
    assert files(tmp_path / "elsewhere") == before


def test_saved_forms_read_the_same_and_damage_is_named(vault, tmp_path):
    record = vault.write(decision(), BUILDER, "1")
    path = tmp_path / record.path
    path.write_bytes(b"\xef\xbb\xbf\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert vault.get(record.id) == record
    path.write_bytes(path.read_bytes().replace(b'"Use SQLite"', b"Use SQLite"))
    assert "header `title`" in vault.find().problems[0]
    with pytest.raises(Conflict, match="Mend"):
        vault.write(decision("Other"), BUILDER, "2")


@pytest.mark.parametrize(
    "draft",
    [
        decision(text="TBD"),
        decision("x" * 121),
        decision(scope="a//b"),
        decision(text="x" * 300_000),
    ],
    ids=["placeholder", "title", "scope", "size"],
)
def test_bad_drafts_write_nothing(vault, tmp_path, draft):
    before = files(tmp_path)
    with pytest.raises(Invalid):
        vault.write(draft, BUILDER, "1")
    assert files(tmp_path) == before


def test_whyves_lock_is_never_stolen(vault, tmp_path):
    (writer := tmp_path / ".whyve-runtime/writer").mkdir()
    (writer / "owner.json").write_text(json.dumps({"pid": os.getpid(), "host": "h", "token": "t"}))
    with pytest.raises(Conflict, match="Another writer"):
        Vault(tmp_path, patience=0).write(decision(), BUILDER, "1")
    assert (writer / "owner.json").exists()


def test_writers_at_once(tmp_path):
    vault = Vault(tmp_path, patience=120)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: vault.write(decision(f"D{n % 6}"), BUILDER, str(n % 6)), range(12)))
    assert (tmp_path / "context/decision/decision.index.md").read_text().count("id=ctx_") == 6


KILLER = """
import itertools, os, pathlib, shutil, signal, sys
from coterie.context.drafts import Author, Draft
from coterie.context.vault import Vault
for step in itertools.count():
    folder = shutil.copytree(sys.argv[1], f"{sys.argv[2]}/{step}")
    if os.fork() == 0:
        count = itertools.count()
        def die(event, _):
            if event in ("os.rename", "os.remove", "os.rmdir") and next(count) == step:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.addaudithook(die)
        draft = Draft(kind="decision", title="New", text="One file.", supersedes=sys.argv[3])
        Vault(pathlib.Path(folder)).write(draft, Author(member="builder"), "2")
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


def test_a_kill_before_any_step_leaves_one_current_record(vault, tmp_path, tmp_path_factory):
    old, copies = vault.write(decision(), BUILDER, "1"), tmp_path_factory.mktemp("killed")
    subprocess.run([sys.executable, "-c", KILLER, tmp_path, copies, old.id], check=True)
    assert len(list(copies.iterdir())) > 12
    for folder in copies.iterdir():
        again = Vault(folder)
        assert len(again.find().records) == 1
        new = again.write(decision("New", supersedes=old.id), BUILDER, "2")
        found = again.find(current=None).records
        assert sorted((r.current, r.id) for r in found) == [(False, old.id), (True, new.id)]
        index = (folder / "context/decision/decision.index.md").read_text()
        assert (index.count("state=current"), index.count("state=history")) == (1, 1)
        assert not (folder / ".whyve-runtime/writer").exists()


PIECES = ["## Sources", "## Rationale", "```", "~~~", "---", "<!-- whyve-section-1 end -->", " "]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.sampled_from(list(kinds.KINDS)),
    st.text(max_size=70),
    st.lists(st.sampled_from(PIECES) | st.text(max_size=8)),
)
def test_any_text_survives_its_file(kind, title, lines):
    draft = Draft(kind=kind, title="t" + title, text="\n".join(["x", *lines]))
    try:
        record = drafts.compose(draft, "ctx_1", Author(member="a", said="ok"), 0, None, [])
    except Invalid:
        assert kind == "term"
        return
    read = records.parse(kind, record.name, records.render(record))
    assert (read.title, read.sections) == (record.title, record.sections)
    assert read.sources == ("- authorization: ok",)
    assert len(record.name.encode()) <= 180
