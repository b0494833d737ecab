"""Random fault schedules. After every event, validate_state and the oracle check the invariants."""

import os

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from simulator.faults import FAULTS, check_completion, configure_randomly
from simulator.simulation import Simulation

SCHEDULE_COUNT, CHUNK_COUNT = int(os.environ.get("SCHEDULE_COUNT", 2000)), 8


def run_schedule(seed):
    with Simulation(seed) as simulation:
        rng = simulation.rng
        configure_randomly(simulation)
        simulation.start_run()
        # A few kinds of fault for each schedule find more than all kinds at once.
        for name in rng.choices(rng.sample(sorted(FAULTS), 4), k=rng.randint(1, 8)):
            simulation.clock.advance(rng.choice([0.1, 2, 5, 15, 30]) * rng.random())
            FAULTS[name](simulation)
        check_completion(simulation)


@pytest.mark.parametrize("chunk_index", range(CHUNK_COUNT))
def test_invariants_hold_under_seeded_fault_schedules(chunk_index):
    for seed in range(chunk_index, SCHEDULE_COUNT, CHUNK_COUNT):
        try:
            run_schedule(seed)
        except Exception as error:
            error.add_note(f"Reproduce with run_schedule({seed}).")
            raise


class FaultMachine(RuleBasedStateMachine):
    """Unlike the seeded schedules, this shrinks a failure to its shortest sequence of faults."""

    simulation = None

    @initialize(seed=st.integers(0, 10**6))
    def start_run(self, seed):
        self.simulation = Simulation(seed).__enter__()
        configure_randomly(self.simulation)
        self.simulation.start_run()

    @rule(delay=st.sampled_from([0, 0.1, 1, 3, 10, 30]), name=st.sampled_from(sorted(FAULTS)))
    def inject_fault(self, delay, name):
        self.simulation.clock.advance(delay)
        FAULTS[name](self.simulation)

    def teardown(self):
        if self.simulation:
            try:
                check_completion(self.simulation)
            finally:
                self.simulation.close()


TestFaultMachine = FaultMachine.TestCase
TestFaultMachine.settings = settings(max_examples=50, stateful_step_count=10, deadline=None, derandomize=True)
