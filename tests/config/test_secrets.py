from concurrent.futures import ThreadPoolExecutor

import pytest

from coterie.config.home import create_home, find_home, owner_token
from coterie.domain.errors import Invalid


def test_the_environment_wins_unless_it_is_empty(live):
    secrets = live(dotenv="A=file\nB=file\nexport C='a$b${A}' # note\n", A="env", B="").secrets
    assert [secrets.get(name) for name in "ABCD"] == ["env", "file", "a$b${A}", None]


def test_every_kind_of_secret_is_hidden(live, home):
    token = owner_token(home, {})
    secrets = live(
        "providers: {anthropic: {key_env: MINE}}",
        "ODD=Zx81kLm0Qp27VbN4rT\nGROQ_API_KEY=masked-by-env-1\n",
        MINE="named-in-config",
        GROQ_API_KEY="from-the-env-2",
        PGPASSWORD="Tr0ub4dor&3",
        DB="postgresql://app:p%40ss-W0rd@db/app",
        EDITOR="/usr/bin/vim",
    ).secrets
    values = f"{token} Zx81kLm0Qp27VbN4rT masked-by-env-1 named-in-config from-the-env-2"
    values += " Tr0ub4dor&3 p%40ss-W0rd p@ss-W0rd"
    assert secrets.redact(values).split() == ["[redacted]"] * 8
    assert secrets.names() == {"ODD", "MINE", "GROQ_API_KEY", "PGPASSWORD", "DB"}


def test_ordinary_text_is_left_alone(live, tmp_path):
    dotenv = (
        "PORT=8080\nDEBUG=true\nMODEL=claude-sonnet-5-5\nHOST=http://127.0.0.1:11434\n"
        "DATA=/srv/internationalization/data\nLOCAL_KEY=not-needed\nPATH=/usr/local/bin\n"
        "DATABASE_URL=postgresql://postgres:postgres@db/app\n"
    )
    secrets = live(dotenv=dotenv, MAX_TOKENS="20000000", SSH_KEY=str(tmp_path)).secrets
    text = dotenv + f"20000000 rows in postgres, under {tmp_path}"
    assert secrets.redact(text) == text.replace(":postgres@", ":[redacted]@")
    assert "PATH" not in secrets.names()


def test_a_secret_inside_another_leaves_no_remainder(live):
    secrets = live(A_TOKEN="abcd1234", B_TOKEN="abcd1234-and-more").secrets
    assert secrets.redact("abcd1234-and-more") == "[redacted]"


def test_the_home_and_its_token_are_private_and_made_once(tmp_path):
    home = find_home({"HOME": str(tmp_path)})
    assert home.root == tmp_path / ".coterie"
    with ThreadPoolExecutor(8) as pool:
        (token,) = set(pool.map(lambda _: owner_token(home, {}), range(8)))
    assert home.token.read_text().strip() == token
    assert (home.root.stat().st_mode & 0o777, home.token.stat().st_mode & 0o777) == (0o700, 0o600)
    home.env.write_text("COTERIE_TOKEN=from-file\n")
    assert owner_token(home, {}) == "from-file"
    assert owner_token(home, {"COTERIE_TOKEN": "given"}) == "given"


def test_a_home_that_cannot_be_made_says_what_to_do(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Invalid, match="Set COTERIE_HOME"):
        create_home(find_home({"COTERIE_HOME": "~/file/home", "HOME": str(tmp_path)}))
