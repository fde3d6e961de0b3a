"""Images turned upright and scaled to what a model takes in."""

import io
import math
import warnings
from collections.abc import Callable, Sequence

import PIL.ExifTags
import PIL.Image
import PIL.ImageOps

from mailgw.message.documents.document import IMAGES_PER_RESULT, Document, Image
from mailgw.model.errors import LimitExceeded, NotFound

MAX_EDGE = 1568
MAX_PIXELS = 120_000_000
# In base64, a whole result stays under 1 MB.
RESULT_BYTES = 690_000
_BAND_PIXELS = 4_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP", "AVIF")

PIL.Image.MAX_IMAGE_PIXELS = MAX_PIXELS


def read(data: bytes, first_page: int) -> Document:
    picture = load(data)

    def frame(index: int) -> PIL.Image.Image:
        picture.seek(index)
        return picture

    # A TIFF's frames are the pages of a fax or scan; other formats' frames are an animation.
    count = getattr(picture, "n_frames", 1) if picture.format == "TIFF" else 1
    images, next_page, note = show(range(count), first_page, frame)
    return Document("image", "", images, next_page, note if count > 1 else "")


def load(data: bytes) -> PIL.Image.Image:
    try:
        with warnings.catch_warnings(action="error", category=PIL.Image.DecompressionBombWarning):
            return PIL.Image.open(io.BytesIO(data), formats=_FORMATS)
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise LimitExceeded(f"it has over {MAX_PIXELS // 10**6} million pixels") from None


def show(
    pages: Sequence[int],
    first_page: int,
    draw: Callable[[int], PIL.Image.Image],
    noun: str = "page",
) -> tuple[tuple[Image, ...], int | None, str]:
    """One result's worth of `pages`, the page to go on from, and a note that names them."""
    waiting = [page for page in pages if page >= first_page]
    if not waiting:
        raise NotFound("There are no images from that page on. Start again from the first.")
    shown, rest = waiting[:IMAGES_PER_RESULT], waiting[IMAGES_PER_RESULT:]
    images = tuple(_fit(draw(page), RESULT_BYTES // len(shown)) for page in shown)
    note = f"Shown as images: {noun} {', '.join(str(page + 1) for page in shown)}."
    return (images, rest[0], f"{note} {len(rest)} more to come.") if rest else (images, None, note)


def _fit(picture: PIL.Image.Image, most_bytes: int) -> Image:
    photo = picture.format in ("JPEG", "MPO", "AVIF")
    picture.draft(None, (MAX_EDGE, MAX_EDGE))  # Lets JPEG decode at a fraction of its size.
    across, down = map(float, picture.info.get("dpi", (0, 0)))
    # A standard-resolution fax has pixels twice as tall as they are wide.
    is_squat = picture.format == "TIFF" and down and 1.5 < across / down < 2.5
    picture = _reduced(picture)
    if is_squat:
        picture = picture.resize((picture.width, round(picture.height * across / down)))
    picture = PIL.ImageOps.exif_transpose(picture)
    picture.info.clear()
    picture.thumbnail((MAX_EDGE, MAX_EDGE), PIL.Image.Resampling.LANCZOS)
    if not photo and len(data := _encode(picture, "PNG", compress_level=3)) <= most_bytes:
        return Image(data, "image/png")
    quality = 85
    while len(data := _encode(picture, "JPEG", quality=quality)) > most_bytes:
        if quality > 45:
            quality -= 20
        else:
            edge = math.ceil(max(picture.size) * 0.8)
            picture.thumbnail((edge, edge))
    return Image(data, "image/jpeg")


def _reduced(picture: PIL.Image.Image) -> PIL.Image.Image:
    """Opaque, and at most a few times the final size.

    Band by band, since two copies of the largest picture do not fit into a worker's memory.
    """
    picture.load()
    factor = max(max(picture.size) // (2 * MAX_EDGE), 1)
    width, height = picture.size
    step = factor * max(_BAND_PIXELS // (width * factor), 1)
    size = math.ceil(width / factor), math.ceil(height / factor)
    small = PIL.Image.new(_opaque(picture.crop((0, 0, 1, 1))).mode, size)
    for top in range(0, height, step):
        band = picture.crop((0, top, width, min(top + step, height)))
        small.paste(_opaque(band).reduce(factor), (0, top // factor))
    small.info["exif"] = _orientation_of(picture)
    return small


def _orientation_of(picture: PIL.Image.Image) -> bytes:
    """Of a loaded picture: loading a TIFF has already turned it."""
    exif, tag = PIL.Image.Exif(), PIL.ExifTags.Base.Orientation
    turn = picture.getexif().get(tag)
    exif[tag] = turn if turn in range(1, 9) else 1
    return exif.tobytes()


def _opaque(picture: PIL.Image.Image) -> PIL.Image.Image:
    if picture.mode.startswith("I;16"):  # A plain conversion would clip it to white.
        return picture.convert("I").point(lambda level: level / 256).convert("L")
    if picture.has_transparency_data:
        paper = PIL.Image.new("RGBA", picture.size, "white")
        picture = PIL.Image.alpha_composite(paper, picture.convert("RGBA"))
    return picture.convert("L" if picture.mode in ("1", "L") else "RGB")


def _encode(picture: PIL.Image.Image, format_name: str, **options: int) -> bytes:
    encoded = io.BytesIO()
    picture.save(encoded, format_name, **options)
    return encoded.getvalue()
