"""How far the results move over the ranges of the assumed constants and the attachments."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from anatomy.model import SIDES, Floats
from studies.cohort import Participant
from studies.settings import StudySettings
from studies.sweeps.cases import FORCE, Case, by_full_key, changed, last_stage, reaches, setting
from studies.sweeps.evaluate import OUTCOMES
from studies.sweeps.sensitivity import Indices, interval, rank_stability, sobol_indices, unit_samples
from studies.sweeps.settings import RANGES, Range, SweepSettings
from studies.sweeps.sweep import Rows, Source, as_cohort, outcomes_in, solve_cases
from studies.workers import Crash, Pool, open_workers, run_jobs
from tmjlab.errors import InputError, SolverError

LEAST_RANKED = 3
CARRIED = ("participant", "side", "bite_point", "bite_force_n", "attachments", "joint_geometry", "group", "source")


@dataclass(frozen=True, eq=False)
class Uncertainty:
    ranges: pd.DataFrame  # a row for each varied setting
    samples: pd.DataFrame  # participant, side and sample; sample 0 has the settings as they were given
    intervals: pd.DataFrame  # participant, side and outcome
    sensitivity: pd.DataFrame  # the same, and setting
    ranking: pd.DataFrame  # outcome; empty for fewer than three people


def uncertainty(
    source: Source,
    only: Iterable[str] = (),
    *,
    stage: str | None = None,
    settings: StudySettings | None = None,
    workers: Pool = None,
) -> Uncertainty:
    """Solve everybody at `settings.sweep.samples` draws from the ranges, as far as `stage`.

    `only` keeps the ranges whose keys hold one of its words, such as "shift" or "contact". The default stage is bite,
    or the one that is needed by the ranges that were named or added.
    """
    settings = settings or StudySettings()
    options = settings.sweep
    added, words = by_full_key(options.ranges.items()), list(only)
    ranges = _chosen(RANGES | {key: _with_draw(key, each) for key, each in added.items()}, words)
    stage = last_stage([key for key in ranges if words or key in added], stage, "bite")
    ranges = {key: each for key, each in ranges.items() if reaches(key, stage)}
    described = _describe(ranges, settings)
    cohort = as_cohort(source, settings)
    shares = {person.name: _shares_of(person, ranges, options) for person in cohort.participants}

    def cases_of(person: Participant) -> list[Case]:
        own = _ranges_of(person, ranges, options)
        drawn = [
            {key: own[key].at(share, setting(settings, key)) for key, share in zip(own, row, strict=True)}
            for row in shares[person.name]
        ]
        return [
            Case(changed(settings, values), options.bite_force_n, {"sample": number, **values})
            for number, values in enumerate([{key: setting(settings, key) for key in own}, *drawn])
        ]

    indices: dict[str, Rows] = {name: [] for name in shares}
    with open_workers(workers) as opened:
        samples = solve_cases(cohort, cases_of, stage, settings, opened)
        people = [(name, shares[name], own) for name, own in samples.groupby("participant", sort=False)]
        for (name, *_), rows in run_jobs(partial(_indices, list(ranges), options), people, opened):
            if isinstance(rows, Crash):
                raise SolverError(f"The indices of {name} were lost. {rows.cause}")
            indices[name] = rows
    joints = samples.groupby(["participant", "side"], sort=False)
    return Uncertainty(
        ranges=described,
        samples=samples,
        intervals=pd.DataFrame([row for _, joint in joints for row in _intervals(joint, options)]),
        sensitivity=pd.DataFrame([row for rows in indices.values() for row in rows]),
        ranking=pd.DataFrame([row for name in outcomes_in(samples) for row in _ranking(samples, name, options)]),
    )


def _with_draw(key: str, given: Range) -> Range:
    """A range that does not say is drawn as the one that it replaces, or else in the way that flatters no ranking."""
    personal = RANGES[key].personal if key in RANGES else True
    return given.model_copy(update={"personal": personal}) if given.personal is None else given


def _chosen(ranges: dict[str, Range], words: list[str]) -> dict[str, Range]:
    for word in words:
        if not any(word in key for key in ranges):
            raise InputError(f"No setting with {word!r} in its key has a range. Add one under [sweep.ranges].")
    return {key: each for key, each in ranges.items() if not words or any(word in key for word in words)}


def _describe(ranges: Mapping[str, Range], settings: StudySettings) -> pd.DataFrame:
    """Also refuses a range that its setting cannot take, before anything is solved."""
    rows = []
    for key, each in ranges.items():
        if key == FORCE or not isinstance(value := setting(settings, key), float):
            raise InputError(f"{key} cannot have a range, which is for real-valued constants. Use a sweep.")
        low, high = (setting(changed(settings, {key: each.at(end, value)}), key) for end in (0, 1))
        spread = {"low": low, "high": high, "spread": "log-uniform" if each.kind == "times" else "uniform"}
        drawn = "for each person" if each.personal else "once for all"
        rows.append({"setting": key, "value": value, **spread, "drawn": drawn, "basis": each.basis})
    return pd.DataFrame(rows)


def _ranges_of(person: Participant, ranges: Mapping[str, Range], options: SweepSettings) -> dict[str, Range]:
    """The default ranges of the attachments are the errors of estimated ones."""
    measured = Range(low=-options.measured_attachment_mm, high=options.measured_attachment_mm, kind="plus")
    narrowed = [key for key in ranges if key.startswith("bite.shift.") and ranges[key] is RANGES.get(key)]
    return dict(ranges) | dict.fromkeys(narrowed if "attachments" in person.files else (), measured)


def _shares_of(person: Participant, ranges: Mapping[str, Range], options: SweepSettings) -> Floats:
    """Everybody gets the same draws, but the personal ones in an order of their own.

    One skull's error says nothing of another's. Drawn alike, such errors would cancel and flatter the ranking.
    """
    shares = unit_samples(options.samples, len(ranges), options.seed)
    order = np.random.default_rng([options.seed, zlib.crc32(person.name.encode())]).permutation(options.samples)
    return np.where([bool(each.personal) for each in ranges.values()], shares[order], shares)


def _carried(joint: pd.DataFrame) -> dict[str, Any]:
    return {name: joint[name].bfill().iloc[0] for name in CARRIED if name in joint}


def _intervals(joint: pd.DataFrame, options: SweepSettings) -> Rows:
    rows = []
    for outcome in outcomes_in(joint):
        nominal, values = joint[outcome].iloc[0], joint[outcome].iloc[1:]
        low, high = interval(values.to_numpy(float), options.coverage)
        solved = {"least_solved": values.min(), "greatest_solved": values.max()}
        counts = {"samples": len(values), "unsolved": int(values.isna().sum())}
        rows.append(
            _carried(joint) | {"outcome": outcome, "value": nominal, "low": low, "high": high} | solved | counts
        )
    return rows


def _indices(keys: list[str], options: SweepSettings, person: tuple[str, Floats, pd.DataFrame]) -> Rows:
    (_, shares, samples), rows = person, []
    fitted: dict[tuple[str, bytes], Indices] = {}  # both joints have one moment arm ratio
    for (_, joint), (stage, outcomes) in product(samples.groupby("side"), OUTCOMES.items()):
        upstream = [index for index, key in enumerate(keys) if reaches(key, stage)]
        for outcome in (name for name in outcomes if name in joint and upstream):
            values = joint[outcome].to_numpy(float)[1:]
            if (same := (outcome, values.tobytes())) not in fitted:
                tail = (1 - options.coverage) / 2
                fitted[same] = sobol_indices(shares[:, upstream], values, tail, options.max_unexplained)
            found = fitted[same]
            checks = {"unexplained": found.unexplained, "unsolved": int(np.isnan(values).sum())}
            start = _carried(joint) | {"outcome": outcome}
            rows += [
                start
                | {"setting": keys[index], "first_order": first, "total": total, **checks, "message": found.message}
                for index, first, total in zip(upstream, found.first_order, found.total, strict=True)
            ]
    return rows


def _ranking(samples: pd.DataFrame, outcome: str, options: SweepSettings) -> Rows:
    """People are ranked by the mean of their two joints. Those with no nominal result have no rank to keep."""
    by_person = samples.groupby(["sample", "participant"])[outcome].sum(min_count=len(SIDES)).unstack().to_numpy(float)
    ranked = by_person[:, np.isfinite(by_person[0])]
    if ranked.shape[1] < LEAST_RANKED:
        return []
    agreement = rank_stability(ranked[0], ranked[1:])
    row = {"outcome": outcome, "people": ranked.shape[1], "people_left_out": by_person.shape[1] - ranked.shape[1]}
    lows = agreement.quantile(1 - options.coverage, interpolation="lower")
    row |= dict(agreement.median()) | dict(lows.add_suffix("_low"))
    survives = bool(lows["pairs_kept"] >= options.min_pairs_kept)
    return [row | {"survives": survives, "unsolved": int(np.isnan(ranked[1:]).sum())}]
