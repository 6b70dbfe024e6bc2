import io
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import noise, save_image
from PIL import Image

from keras_pscaps.data import decode
from keras_pscaps.detection.sources import each_picture
from keras_pscaps.errors import InputError

COLOUR = np.zeros((6, 10, 3), np.uint8)
COLOUR[:, :5] = 200, 100, 0
PHOTO = noise(16, 32, 3)
PHOTO[0, 0] = 255
TWELVE_BITS = np.rint(PHOTO / 255 * 4095).astype(np.uint16)


def read(path, channels=3):
    return decode.to_pixels(decode.open_image(path), channels).astype(int)


def pictures(source, white=None, scale=1):
    return list(each_picture(source, white, lambda _: scale))


def pixels_of(source, white=None):
    (picture,) = pictures(source, white)
    return np.asarray(picture.at(1).convert("RGB"), int)


@pytest.mark.parametrize(
    ("mode", "form"),
    [("RGB", form) for form in ("PNG", "WEBP", "BMP", "TIFF", "JPEG")]
    + [("RGBA", "PNG"), ("P", "PNG"), ("CMYK", "TIFF"), ("CMYK", "JPEG")],
)
def test_colour_modes_and_formats_under_a_wrong_name(mode, form):
    image = Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    exact = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}
    image.save("photo.JPG", form, **exact.get(form, {}))
    assert np.abs(read("photo.JPG") - COLOUR).max() <= 3


@pytest.mark.parametrize("name", ["deep.png", "deep.tiff"])
def test_sixteen_bits_are_scaled_not_clipped(name):
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save(name)
    assert read(name, 1).ravel().tolist() == [0, 100, 255]


def test_float_tiff_in_unit_range():
    Image.fromarray(np.array([[0, 0.2, 1]], np.float32)).save("float.tiff")
    assert read("float.tiff", 1).ravel().tolist() == [0, 51, 255]


def test_transparent_parts_become_white():
    save_image(Path("icon.png"), np.array([[[9, 9, 9, 0], [0, 0, 0, 255]]], np.uint8))
    assert read("icon.png", 1).ravel().tolist() == [255, 0]


@pytest.mark.parametrize(
    "name", ["turned.jpg", "turned.png", "turned.tiff", "turned.webp", "a.avif"]
)
def test_exif_rotation(name):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOUR)).save(name, exif=exif)
    assert decode.peek_shape(name) == (6, 10, 3)
    upright = read(name, 1)
    assert upright[:, :4].min() > upright[:, 6:].max()


def test_cover_keeps_the_aspect_ratio_and_crops_the_centre():
    wide = np.zeros((20, 60), np.uint8)
    wide[:, 16:44] = 255
    assert decode.cover(Image.fromarray(wide), (10, 10, 1)).min() == 255


@pytest.mark.parametrize(("side", "message"), [(8900, "truncated"), (9000, "80,000,000 pixels")])
def test_pixel_limit_is_read_from_the_header(side, message):
    Image.new("1", (side, side)).save(path := Path("big.png"))
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(decode.UnreadableImageError, match=rf"big\.png.*{message}"):
        decode.open_image(path)


def test_a_phones_heic_is_read_upright():
    large, exif = Image.fromarray(np.rot90(COLOUR)).resize((64, 128)), Image.Exif()
    exif[0x0112] = 6
    pillow_heif.from_pillow(large).save("a.heic", quality=90, exif=exif.tobytes())
    assert decode.peek_shape("a.heic") == (64, 128, 3)
    assert np.abs(read("a.heic")[32, [10, 118]] - COLOUR[0, [0, -1]]).max() < 10


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        ("1", "group4"),
        ("P", "tiff_lzw"),
        ("LA", "packbits"),
        ("RGB", "jpeg"),
        ("YCbCr", "jpeg"),
        ("YCbCr", "raw"),
        ("LAB", "raw"),
        ("RGBA", "tiff_adobe_deflate"),
    ],
)
def test_ordinary_tiffs_are_read_as_libtiff_reads_them(mode, compression):
    image = Image.fromarray(COLOUR).resize((32, 16)).convert(mode)
    image.save("a.tif", compression=compression)
    expected = image if mode == "YCbCr" else Image.open("a.tif")
    assert np.abs(read("a.tif") - np.asarray(expected.convert("RGB"))).mean() < 3


def with_band(pixels, band):
    return np.dstack([pixels, np.broadcast_to(band, pixels.shape[:2]).astype(pixels.dtype)])


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (TWELVE_BITS, {"byteorder": ">"}),
        (TWELVE_BITS, {"compression": "lzw", "tile": (16, 16), "bigtiff": True}),
        (TWELVE_BITS.transpose(2, 0, 1), {"planarconfig": "separate"}),
        (TWELVE_BITS, {"photometric": "minisblack", "planarconfig": "contig"}),
        (with_band(TWELVE_BITS, 60_000), {"extrasamples": [0]}),
        (with_band(TWELVE_BITS, 900), {"extrasamples": [2]}),
        (with_band(TWELVE_BITS, 65535), {"extrasamples": [1]}),
        (with_band(4095 - TWELVE_BITS, 0), {"photometric": "separated"}),
        *[(TWELVE_BITS.astype(kind), {}) for kind in ("int16", "uint32", "float32")],
        (PHOTO / 255 * 1.0000002, {}),
    ],
)
def test_deep_tiffs_of_any_layout_give_one_picture(stored, options):
    tifffile.imwrite("a.tif", stored, **{"photometric": "rgb", **options})
    assert np.abs(read("a.tif") - PHOTO).max() <= 1


def test_deep_pixels_give_one_picture_however_they_are_handed_over():
    Path("a.png").write_bytes(imagecodecs.png_encode(with_band(TWELVE_BITS, 65535)))
    loaded = Image.open("a.png")
    loaded.load()
    ppm = b"P6 32 16 65535\n" + TWELVE_BITS.astype(">u2").tobytes()
    unread = Image.open(io.BytesIO(ppm))
    for source in ("a.png", loaded, ppm, io.BytesIO(ppm), unread, with_band(TWELVE_BITS, 65535)):
        assert np.abs(pixels_of(source) - PHOTO).max() <= 1
    grey = imagecodecs.png_encode(with_band(TWELVE_BITS[..., :1], 65535))
    assert np.abs(pixels_of(grey) - PHOTO[..., :1]).max() <= 1
    loaded.paste("white", (0, 0, 32, 16))
    assert pixels_of(loaded).min() == 255


def test_a_white_that_a_file_states_is_not_guessed():
    dark = np.full((2, 8), 820, np.uint16)
    tifffile.imwrite("a.tif", dark, bitspersample=12)
    for source in ("a.tif", b"P5 8 2 4095\n" + dark.astype(">u2").tobytes()):
        assert pixels_of(source).max() == 51


def test_a_set_has_one_white_level():
    frames = [np.full((4, 8), peak, np.uint16) for peak in (0, 1000, 1024, 1030)]
    files = [imagecodecs.png_encode(frame) for frame in frames]
    assert decode.white_level_of([imagecodecs.png_encode(PHOTO), b"junk"]) is None
    assert decode.white_level_of(files) == 4095
    together = decode.PictureSet(files)
    assert [together.open(file).getextrema()[1] for file in files] == [0, 62, 64, 64]
    tifffile.imwrite("stack.tif", np.stack(frames), photometric="minisblack")
    for source, white in [(files, 4095), ("stack.tif", None), (np.stack(frames)[..., None], None)]:
        assert [p.at(1).getextrema()[1] for p in pictures(source, white)] == [0, 62, 64, 64]
    for other_camera in (PHOTO.astype(np.uint16) * 257, PHOTO / 255, PHOTO.astype(int)):
        assert (pixels_of(other_camera, 4095) == PHOTO).all()


def test_every_page_is_a_picture_but_no_thumbnail_or_depth_map():
    pages = [Image.new("L", (8, 8), level) for level in (10, 20, 30)]
    with tifffile.TiffWriter("scan.tif") as tiff:
        for page in pages:
            tiff.write(np.zeros((2, 2), np.uint8), subfiletype=1)
            tiff.write(np.asarray(page))
    for name in ("clip.gif", "phone.mpo"):
        pages[0].save(name, save_all=True, append_images=pages[1:])
    for name in ("scan.tif", "clip.gif"):
        found = [(p.page, p.whole().convert("L").getpixel((0, 0))) for p in pictures(name)]
        assert found == [(0, 10), (1, 20), (2, 30)]
    assert [picture.page for picture in pictures("phone.mpo")] == [None]


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda file: file.write(imagecodecs.jpegxl_encode(PHOTO)), "JPEG XL"),
        (lambda file: file.write(imagecodecs.jpeg8_encode(TWELVE_BITS)), "12-bit"),
        (lambda file: Image.fromarray(PHOTO).save(file, "JPEG2000"), "JPEG 2000"),
        (lambda file: Image.fromarray(PHOTO).save(file, "PDF"), "PDF"),
        (lambda file: tifffile.imwrite(file, TWELVE_BITS[..., 0], photometric="cfa"), "raw file"),
    ],
)
def test_a_sound_file_of_another_kind_is_named_and_not_called_corrupt(write, kind):
    with open("photo.jpg", "wb") as file:
        write(file)
    with pytest.raises(decode.UnsupportedImageError, match=rf"photo\.jpg.*{kind}") as caught:
        decode.open_image("photo.jpg")
    assert "corrupt" not in str(caught.value)


def test_a_large_colour_profile_is_no_obstacle():
    Image.fromarray(PHOTO).save("scan.png", icc_profile=bytes(1_500_000))
    assert (read("scan.png") == PHOTO).all()


@pytest.mark.parametrize(("name", "held"), [("large.jpg", (400, 251)), ("large.bmp", (1601, 1003))])
def test_a_large_jpeg_is_decoded_at_the_size_that_is_needed(name, held):
    Image.fromarray(COLOUR).resize((1601, 1003)).save(name)
    (picture,) = pictures(name, scale=0.2)
    assert picture.size == picture.whole().size == (1601, 1003)
    assert [picture.at(scale).size for scale in (0.05, 0.2, 0.25)] == [held] * 3
    assert picture.at(0.6).size == picture.size


def test_arrays_of_the_usual_ranges_give_one_picture():
    overshot = PHOTO / 255
    overshot[PHOTO == 255], overshot[PHOTO == 0] = 1.2, -0.15
    for array in (PHOTO / 254.9999, overshot, overshot * 255, (PHOTO / 255).astype("float16")):
        assert (pixels_of(array) == PHOTO).all()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (PHOTO / 127.5 - 1, "normalised"),
        ((PHOTO - PHOTO.mean()) / PHOTO.std(), "normalised"),
        (PHOTO - PHOTO.mean(), "normalised"),
        (PHOTO / PHOTO.std(), "normalised"),
        (PHOTO * np.nan, "nan"),
        (PHOTO.transpose(2, 0, 1), "channels first"),
        (PHOTO.transpose(2, 0, 1)[None], "channels last"),
        (np.dstack([PHOTO] * 2), "many bands"),
        (with_band(PHOTO, 0), "not transparency"),
    ],
)
def test_an_array_that_may_mean_several_things_is_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        pictures(array)
