import random

import pytest
from PIL import Image

from mailgw.message.documents.images import MAX_EDGE, RESULT_BYTES
from tests.message.documents.files import convert, opened, saved


def shown(picture, kind, **options):
    (image,) = convert(saved(picture, kind, **options)).images
    assert Image.MIME[opened(image).format] == image.media_type
    return opened(image)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF"])
def test_common_formats(kind):
    picture = shown(Image.new("RGB", (64, 48), "red"), kind)
    assert picture.size == (64, 48)
    assert picture.getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=8)


def test_a_photo_is_turned_upright_scaled_and_stripped():
    photo = Image.new("RGB", (4000, 2000), "white")
    photo.paste("black", (0, 0, 2000, 2000))
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = 6, "description"
    picture = shown(photo, "JPEG", exif=exif)
    assert picture.size == (MAX_EDGE // 2, MAX_EDGE) and not picture.getexif()
    assert picture.getpixel((700, 10)) == (0, 0, 0)


@pytest.mark.parametrize(("mode", "kind"), [("RGBA", "PNG"), ("L", "TIFF")])
def test_a_picture_that_is_reduced_in_bands_is_whole_and_upright(mode, kind):
    picture = Image.new(mode, (701, 6273), "white")
    picture.paste("black", (0, 4001, 701, 6273))
    exif = Image.Exif()
    exif[0x0112] = 3
    column = shown(picture, kind, exif=exif).convert("L").crop((50, 0, 51, MAX_EDGE)).tobytes()
    assert max(column[:560]) < 8 and min(column[575:]) > 247


def test_noise_fits_the_size_limit():
    noise = Image.frombytes("RGB", (1500, 1500), random.Random(1).randbytes(3 * 1500 * 1500))
    assert len(convert(saved(noise, "BMP")).images[0].data) <= RESULT_BYTES


def test_transparency_sixteen_bits_and_cmyk():
    assert shown(Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "PNG").getpixel((0, 0)) == (255,) * 3
    assert shown(Image.new("I;16", (4, 4), 0x8000), "PNG").getpixel((0, 0)) == 128
    assert shown(Image.new("CMYK", (4, 4), (0, 0, 0, 255)), "JPEG").getpixel((0, 0)) == (0,) * 3


def test_every_page_of_a_fax_is_reachable():
    first, *others = (Image.new("L", (200, 100), shade) for shade in (0, 50, 100, 150))
    fax = saved(first, "TIFF", save_all=True, append_images=others, dpi=(200, 100))
    start = convert(fax)
    pages = [opened(i) for i in start.images + convert(fax, first_page=start.next_page).images]
    assert [page.getpixel((0, 0)) for page in pages] == [0, 50, 100, 150]
    assert {page.size for page in pages} == {(200, 200)}
