import pytest
from simulator.faults import FAULTS, check_completion, configure_randomly
from simulator.simulation import Simulation

from snakemake_executor_plugin_gpuslurm.dispatch.journal import replay_journal


@pytest.mark.parametrize("fault", FAULTS)
def test_replaying_a_journal_gives_the_same_commands(fault):
    with Simulation(seed=fault) as simulation:
        configure_randomly(simulation)
        simulation.is_journaled = True
        simulation.start_run()
        for _ in range(3):
            simulation.clock.advance(4)
            FAULTS[fault](simulation)
        check_completion(simulation)
    for controller in simulation.controllers:
        replayed = [
            command for _, _, commands in replay_journal(controller.journal_lines) for command in commands
        ]
        assert replayed == controller.commands
