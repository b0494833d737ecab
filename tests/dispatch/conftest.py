import pytest
from simulator.simulation import Simulation


@pytest.fixture
def simulation():
    with Simulation() as simulation:
        yield simulation
