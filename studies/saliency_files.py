"""Explanations as tables of regions, and as maps to look at."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK

from anatomy.meshes import point_areas, to_polydata
from anatomy.model import REGIONS
from mandible_ml.regions import region_shares
from mandible_ml.saliency import Explanation
from mandible_ml.settings import ClassifierSettings
from studies.folder import participant_folder
from studies.pictures.jaw import draw_saliency
from studies.stages.job import ClassifierInput
from tmjlab.progress import progress_bar


def saliency_tables(
    explanations: Mapping[str, Explanation],
    jaws: Mapping[str, ClassifierInput],
    settings: ClassifierSettings,
    out: Path,
) -> dict[str, pd.DataFrame]:
    """Also writes each person's maps under `out`."""
    if not explanations:
        return {}
    regions, people = [], []
    with progress_bar("Saliency maps", len(explanations)) as advance:
        for name, explanation in explanations.items():
            jaw = jaws[name]
            _write_maps(explanation, jaw, out / participant_folder(name))
            shares = region_shares(explanation.grad_cam, jaw.surface.points_mm, point_areas(jaw.surface), jaw.regions)
            salient = [each for each in shares if each.share >= settings.salient_ratio / len(shares)]
            regions += [{"participant": name, **asdict(each), "salient": each in salient} for each in shares]
            people.append(
                {"participant": name}
                | {region: " and ".join(each.side for each in salient if each.region == region) for region in REGIONS}
                | {
                    "grad_cam_agreement": explanation.agreement,
                    "likeness_to_untrained": explanation.likeness_to_untrained,
                }
            )
            advance()
    return {"saliency_regions": pd.DataFrame(regions), "saliency_people": pd.DataFrame(people)}


def _write_maps(explanation: Explanation, jaw: ClassifierInput, folder: Path) -> None:
    """The files are in the scan's own axes, in mm, so that they overlay it."""
    grad_cam, frame = explanation.grad_cam, jaw.frame
    on_bone = grad_cam.at(jaw.surface.points_mm)
    draw_saliency(jaw.surface, on_bone, folder / "saliency.png")

    mesh = to_polydata(jaw.surface)
    mesh.points = (frame.to_scan(jaw.surface.points_mm) * frame.mm_per_scan_unit).astype(np.float32)
    mesh["grad_cam"], mesh["region"] = on_bone, jaw.regions
    mesh["grad_cam_plus_plus"] = explanation.grad_cam_plus_plus.at(jaw.surface.points_mm)
    mesh.save(folder / "saliency.vtp", compression="lz4")

    volume = SimpleITK.GetImageFromArray(grad_cam.values.T)
    volume.SetSpacing(grad_cam.spacing_mm.tolist())
    volume.SetOrigin((frame.to_scan(grad_cam.origin_mm) * frame.mm_per_scan_unit).tolist())
    volume.SetDirection(frame.axes.T.ravel().tolist())
    SimpleITK.WriteImage(volume, str(folder / "saliency.nii.gz"))
