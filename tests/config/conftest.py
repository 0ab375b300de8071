import textwrap

import pytest

from coterie.config.known import ChannelType, Known
from coterie.config.live import LiveSettings
from coterie.config.mistakes import ConfigError
from coterie.domain.home import Home


@pytest.fixture
def known():
    return Known(
        providers=["anthropic", "deepseek", "ollama"],
        toolsets=["core", "memory", "skills", "delegate", "board", "browser"],
        channel_types={
            "whatsappagent": ChannelType(required=["token_env"]),
            "slack": ChannelType(
                required=["app_token_env", "bot_tokens_env"], route_pattern="[CT][A-Z0-9]+"
            ),
        },
    )


@pytest.fixture
def home(tmp_path):
    (tmp_path / "coterie").mkdir()
    return Home(tmp_path / "coterie")


@pytest.fixture
def live(home, known, tmp_path):
    def make(config=None, dotenv=None, clock=None, **environ):
        if config is not None:
            home.config.write_text(textwrap.dedent(config).lstrip("\n"))
        if dotenv is not None:
            home.env.write_text(dotenv)
        return LiveSettings(home, {"HOME": str(tmp_path), **environ}, known, clock)

    return make


@pytest.fixture
def mistakes(live):
    def found(*arguments, **environ):
        with pytest.raises(ConfigError) as caught:
            live(*arguments, **environ)
        return caught.value.mistakes

    return found
