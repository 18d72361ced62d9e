"""Folders of images: PNG files, a table that lists them, and `about.json`, which says what they are."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps
from PIL.PngImagePlugin import PngInfo
from pydantic import BaseModel, ValidationError

from cbct_synthesis.settings import VIEWS
from tmjlab.errors import InputError
from tmjlab.files import require_empty, write_text
from tmjlab.tables import read_table, write_table

type Pixels = NDArray[np.uint8]  # [row, column] or [image, row, column]

ABOUT, SLICES_TABLE, SAMPLES_TABLE, SHEET = "about.json", "slices.csv", "samples.csv", "sheet.jpg"
SHEET_COLUMNS, TILE_PX, CAPTION_PX = 12, 128, 16
IMAGE_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")  # Pillow would run Ghostscript on some others
MAX_SIDE_PX = 2048
LEAST_TEST_PATIENTS = 2  # one has no spread
GENERATED = "Generated jaws went into it: of no clinical use."  # patients' scans may have, too
SYNTHETIC = "Synthetic image, made by tmjlab. Not a scan of a patient, and not for diagnosis."
UNCHECKED = "Synthetic image, made by tmjlab. NOT CHECKED for copies of patients: do not share."


class About(BaseModel):
    """Holds no path, no time and nothing from a header."""

    format_version: Literal[1] = 1
    kind: Literal["scans", "slices", "model", "private", "samples"]
    notice: str = ""
    generated: bool = False  # whether generated scans went into it
    trained_on: dict[str, str] = {}  # of a model and its samples: a digest of each view's training slices
    details: dict[str, Any] = {}

    def write(self, folder: Path) -> None:
        write_text(folder / ABOUT, self.model_dump_json(indent=2) + "\n")


def read_about(folder: Path) -> About | None:
    if not (folder / ABOUT).is_file():
        return None
    try:
        return About.model_validate_json((folder / ABOUT).read_bytes())
    except ValidationError as error:
        raise InputError(f"{folder / ABOUT}: damaged, or from a newer tmjlab. Copy it again, or upgrade.") from error


def require_unused(folder: Path) -> None:
    """A folder may be shared whole, and a hidden file in it would go along unseen."""
    require_empty(folder, of_hidden_too=True)


def beside(folder: Path, suffix: str) -> Path:
    """Private things lie next to their folder, so that sharing the folder does not share them."""
    whole = folder.resolve()
    return whole.with_name(whole.name + suffix)


def key_path(folder: Path, given: Path | None) -> Path:
    key = given or beside(folder, ".key.csv")
    if key.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{key}: the key would lie inside {folder}, and be shared with it. Put it elsewhere.")
    if key.exists():
        raise InputError(f"{key}: already exists, and a key is never replaced. Move it, or name another with --key.")
    return key


def write_key(table: pd.DataFrame, key: Path) -> None:
    write_table(table, key)
    key.chmod(0o600)


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Square grey images, and a row of text for each: `view`, and for real slices `patient` and `split`."""

    pixels: Pixels
    rows: pd.DataFrame
    generated: bool = False

    def where(self, **wanted: str) -> "ImageSet":
        chosen = (self.rows[list(wanted)] == pd.Series(wanted)).all(axis=1).to_numpy()
        return ImageSet(self.pixels[chosen], self.rows[chosen].reset_index(drop=True), self.generated)

    def digests(self) -> dict[str, str]:
        """One for each view, whatever the order of the rows."""
        each = pd.Series([hashlib.sha256(image.tobytes()).hexdigest() for image in self.pixels])
        return {
            view: hashlib.sha256("".join(sorted(each[members])).encode()).hexdigest()
            for view, members in self.rows.groupby("view").indices.items()
        }


def require_same_split(real: ImageSet, slices: Path, samples: Path) -> None:
    """Under another split, held-out patients may be ones that the model saw. A cohort that is all `test` passes."""
    about, own = read_about(samples), real.where(split="train").digests()
    if about and own and not about.trained_on.items() <= own.items():
        raise InputError(
            f"{samples}: its model was not trained on the training split of {slices}, so it may have seen the test "
            "patients. Give the slices that it was trained on, or train again. If these are other people "
            f"altogether, set every split in {SLICES_TABLE} to test."
        )


def read_slices(folder: Path, size_px: int) -> ImageSet:
    slices = _read_images(folder / SLICES_TABLE, "slices", size_px, patient=None, split=("train", "test"))
    slices.rows["patient"] = slices.rows["patient"].str.upper()  # p1 and P1 are one person
    in_both = slices.rows.groupby("patient")["split"].nunique() > 1
    if in_both.any():
        raise InputError(
            f"{folder / SLICES_TABLE}: patient {in_both.idxmax()} has both training and test slices. Choose one split."
        )
    return slices


def read_samples(folder: Path) -> ImageSet:
    return _read_images(folder / SAMPLES_TABLE, "sample", None)


def _read_images(path: Path, command: str, size_px: int | None, **columns: Sequence[str] | None) -> ImageSet:
    """`columns` must be filled, and hold one of the given words where there are any."""
    if not path.is_file():
        raise InputError(f"{path.parent}: has no {path.name}. Give a folder that `tmjlab cbct {command}` wrote.")
    columns |= {"file": None, "view": VIEWS}
    rows = read_table(path, list(columns)).cells
    if rows.empty:
        raise InputError(f"{path}: lists no images. Run `tmjlab cbct {command}` again, and read what it says.")
    for column, words in columns.items():
        rows[column] = rows[column].str.casefold() if words else rows[column]
        if (bad := ~rows[column].isin(words) if words else rows[column] == "").any():
            raise InputError(f"{path}, row {bad.idxmax()}: {column} must be {' or '.join(words or ['filled in'])}.")
    files = rows["file"].str.replace("\\", "/")
    if (repeated := files.duplicated()).any():
        raise InputError(f"{path}, row {repeated.idxmax()}: its file is listed twice. Keep one row.")
    images = []
    for name in files:
        pixels = _read_image(path.parent / name)
        images.append(resized(pixels, size_px := size_px or len(pixels)))
    about = read_about(path.parent)
    return ImageSet(np.stack(images), rows.reset_index(drop=True), bool(about and about.generated))


def _read_image(path: Path) -> Pixels:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            image.verify()  # reading a PNG skips its checksums
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            if image.mode in ("L", "LA", "RGB", "RGBA", "P") and image.width == image.height <= MAX_SIDE_PX:
                return np.asarray(ImageOps.exif_transpose(image).convert("L"))
    except Exception as error:  # each of Pillow's decoders fails in its own way
        raise InputError(f"{path}: missing, damaged or not a PNG. Restore it, or remove its row.") from error
    raise InputError(f"{path}: not a square 8-bit image of at most {MAX_SIDE_PX} pixels a side. Save it as one.")


def resized(pixels: Pixels, size_px: int) -> Pixels:
    if pixels.shape[-2:] == (size_px, size_px):
        return pixels
    if pixels.ndim == 3:
        return np.stack([resized(image, size_px) for image in pixels])
    return np.asarray(Image.fromarray(pixels).resize((size_px, size_px), Image.Resampling.BICUBIC))


def png(pixels: Pixels, description: str = "", *, compress: bool = True) -> bytes:
    info, encoded = PngInfo(), BytesIO()
    if description:
        info.add_text("Description", description)
    Image.fromarray(pixels).save(encoded, "PNG", pnginfo=info, compress_level=6 if compress else 0)
    return encoded.getvalue()


def write_sheet(path: Path, rows: Sequence[tuple[str, Pixels]], description: str) -> None:
    """A captioned row for each set of images. It is a JPEG, so that `*.png` finds the data alone."""
    columns = min(SHEET_COLUMNS, max(4, *(len(images) for _, images in rows)))
    sheet = Image.new("L", (columns * TILE_PX, len(rows) * (TILE_PX + CAPTION_PX)))
    for number, (caption, images) in enumerate(rows):
        top = number * (TILE_PX + CAPTION_PX)
        ImageDraw.Draw(sheet).text((4, top + 2), caption, fill=255)
        for column, image in enumerate(images[:columns]):
            sheet.paste(Image.fromarray(resized(image, TILE_PX)), (column * TILE_PX, top + CAPTION_PX))
    sheet.save(path, quality=90, comment=description)
