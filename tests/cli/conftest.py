import contextlib

import pytest

from tests.support.commands import Shell, shell
from tests.support.server import serving


@pytest.fixture(params=["in process", "through a server"])
def either_way(request, tmp_path):
    """Opens a `Shell` on a script and a config, once with no server and once beside one."""
    with contextlib.ExitStack() as exits:

        def open_shell(script, **config):
            if request.param == "in process":
                return exits.enter_context(shell(tmp_path, script, **config))
            server = exits.enter_context(serving(tmp_path, script, **config))
            return Shell(server.workspace, server.environ, server.fake)

        yield open_shell
