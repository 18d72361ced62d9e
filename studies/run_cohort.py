"""`python studies/run_cohort.py COHORT -o OUT` is `tmjlab run COHORT -o OUT`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Python puts this file's folder first on the path, where its modules would shadow others of the same name.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from studies.cli import main

    main(["run", *sys.argv[1:]])
