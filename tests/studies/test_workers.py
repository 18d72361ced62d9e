import os

from studies.workers import Crash, run_jobs


def test_a_worker_that_dies_fails_its_own_job_alone():
    def square_or_die(number):
        if number == 2:
            os._exit(1)
        return number**2

    assert dict(run_jobs(square_or_die, range(6), workers=2)) == {0: 0, 1: 1, 2: Crash(), 3: 9, 4: 16, 5: 25}
