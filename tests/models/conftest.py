import pytest

from tests.fakes.provider import FakeProvider
from tests.models.rig import WIRES, Rig


@pytest.fixture
async def rig():
    with FakeProvider() as fake:
        rig = Rig(fake)
        yield rig
        await rig.router.close()


@pytest.fixture(params=WIRES)
def model(request):
    return f"{request.param}/m"
