"""Whether the ranking of public jaws by joint force survives the doubt in their estimated attachments.

uncertainty_real_jaws.py [JAWS SAMPLES]
"""

import sys

from timing import public_data, table

from studies.cohort import read_cohort
from studies.settings import StudySettings
from studies.sweeps.cases import changed
from studies.sweeps.settings import SweepSettings
from studies.sweeps.uncertainty import uncertainty

FORCE = "outcome == 'joint_force_n'"


def main(count: int = 8, samples: int = SweepSettings().samples) -> None:
    paths = sorted((public_data() / "mandibles" / "oncologist").glob("*.nrrd"))[:count]
    settings = changed(StudySettings(), {"sweep.samples": samples})
    found = uncertainty(read_cohort(paths), settings=settings)
    again = uncertainty(paths[0], settings=changed(settings, {"sweep.seed": 1}))
    if (found.samples["status"] != "ok").any():
        raise SystemExit("Some samples have no result.")

    intervals, indices = found.intervals.query(FORCE), found.sensitivity.query(FORCE)
    ranking, people_n = found.ranking.query(FORCE).iloc[0], intervals.groupby("participant")["value"].mean()
    reach = intervals[["low", "high"]].div(intervals["value"], axis=0).median() - 1
    largest = indices.groupby("setting")["total"].median().nlargest(3)
    both = [each.intervals.query(FORCE).iloc[0] for each in (found, again)]
    totals = [each.sensitivity.query(FORCE).set_index(["participant", "side", "setting"]) for each in (found, again)]
    table(
        (f"Joint force at a {settings.sweep.bite_force_n:g} N bite, {count} people, {samples} samples each", ""),
        [
            ("Between the people", f"{people_n.min():.1f} to {people_n.max():.1f} N"),
            ("One joint's 95% interval, median", "{low:+.0%} to {high:+.0%}".format(**reach)),
            (
                "Rank correlation with the nominal order; pairs kept (medians)",
                "{rank_correlation:.2f}; {pairs_kept:.0%}".format(**ranking),
            ),
            ("The ranking survives", "yes" if ranking["survives"] else "no"),
            ("Largest total indices", ", ".join(f"`{key}` {total:.2f}" for key, total in largest.items())),
            ("`unexplained`", f"{indices['unexplained'].min():.0%} to {indices['unexplained'].max():.0%}"),
            ("One joint's interval, by two seeds", " and ".join("{low:.1f} to {high:.1f} N".format(**e) for e in both)),
            (
                "That jaw's total indices, by those seeds",
                f"Within {(totals[0].total - totals[1].total).abs().max():.2f}",
            ),
        ],
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
