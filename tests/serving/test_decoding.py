"""The endpoints for bytes see the picture that the package sees."""

import io
import zlib

import imagecodecs
import numpy as np
import pytest
import tensorflow as tf
from helpers import noise
from PIL import Image, PngImagePlugin

from keras_pscaps.data.decode import open_image, peek_shape, to_pixels
from keras_pscaps.serving.decoding import decode

PHOTO = Image.fromarray(noise(2, 3, 3)).resize((24, 16), Image.Resampling.BICUBIC)
GREY, DEEP = PHOTO.convert("L"), np.asarray(PHOTO, np.uint16) * 16 + 3
CLEAR = Image.merge("RGBA", (*PHOTO.split(), GREY))
XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif(orientation=None):
    tags = Image.Exif()
    tags.update({0x010F: "maker"} | ({0x0112: orientation} if orientation else {}))
    return tags.tobytes()


def png_with_text(method, key, text, **options):
    info = PngImagePlugin.PngInfo()
    getattr(info, method)(key, text, **options)
    return saved(PHOTO, "PNG", pnginfo=info)


def png_ending_with(kind, body):
    png, check = saved(PHOTO, "PNG"), zlib.crc32(kind + body).to_bytes(4)
    return png[:-12] + len(body).to_bytes(4) + kind + body + check + png[-12:]


PROFILE = f"\nexif\n{len(exif(8))}\n{exif(8).hex()}\n"
SIDEWAYS = {
    **{f"{form} exif": saved(PHOTO, form, exif=exif(8)) for form in ("JPEG", "PNG", "WEBP")},
    **{f"{form} xmp": saved(PHOTO, form, xmp=XMP.encode()) for form in ("JPEG", "WEBP")},
    **{f"turn {turn}": saved(PHOTO, "PNG", exif=exif(turn)) for turn in (5, 6, 7)},
    "xmp beside other exif": saved(PHOTO, "JPEG", exif=exif(), xmp=XMP.encode()),
    "png xmp": png_with_text("add_itxt", "XML:com.adobe.xmp", XMP),
    "png packed xmp": png_with_text("add_itxt", "XML:com.adobe.xmp", XMP, zip=True),
    "png exif as text": png_with_text("add_text", "Raw profile type exif", PROFILE),
    "png exif as packed text": png_with_text(
        "add_text", "Raw profile type exif", PROFILE, zip=True
    ),
    "png exif after the pixels": png_ending_with(b"eXIf", exif(6)[6:]),
}
OTHERS = {
    **{f"turn {turn}": saved(PHOTO, "PNG", exif=exif(turn)) for turn in (2, 3, 4, 99)},
    "exif overrules xmp": saved(PHOTO, "JPEG", exif=exif(1), xmp=XMP.encode()),
    "a turned picture after it": saved(PHOTO, "JPEG") + saved(PHOTO, "JPEG", exif=exif(6)),
    "a comment like xmp": saved(PHOTO, "JPEG", comment=XMP),
    **{f"{n} colours": saved(PHOTO.quantize(n), "PNG") for n in (2, 4, 16, 200)},
    **{f"{n} keyed": saved(PHOTO.quantize(n), "PNG", transparency=1) for n in (2, 16, 200)},
    **{f"png {mode}": saved(CLEAR.convert(mode), "PNG") for mode in ("1", "L", "LA", "RGBA")},
    "one bit keyed": saved(GREY.convert("1"), "PNG", transparency=0),
    "grey keyed": saved(GREY, "PNG", transparency=GREY.getpixel((0, 0))),
    "colour keyed": saved(PHOTO, "PNG", transparency=PHOTO.getpixel((0, 0))),
    **{f"bmp {mode}": saved(CLEAR.convert(mode), "BMP") for mode in ("1", "RGB", "RGBA")},
    "bmp P": saved(PHOTO.convert("P"), "BMP"),
    **{f"jpeg {mode}": saved(PHOTO.convert(mode), "JPEG") for mode in ("L", "CMYK")},
    "gif keyed": saved(PHOTO.quantize(8), "GIF", transparency=1, optimize=False),
    "webp with opacity": saved(CLEAR, "WEBP", lossless=True),
    **{
        f"animated {form}": saved(PHOTO, form, save_all=True, append_images=[GREY], lossless=True)
        for form in ("GIF", "PNG", "WEBP")
    },
    "12 bits": imagecodecs.png_encode(DEEP),
    "10 bits of a 12-bit camera": imagecodecs.png_encode(DEEP // 4),
    "16 bits": imagecodecs.png_encode(DEEP * 16),
    "12 bits with opacity": imagecodecs.png_encode(np.dstack([DEEP[..., 0], DEEP[..., 1] * 16])),
}


def test_one_picture_has_one_answer():
    spec = tf.TensorSpec([], tf.string)
    served = tf.function(lambda content: decode(content, 3, white=4095), [spec], autograph=False)
    for name, content in (SIDEWAYS | OTHERS).items():
        own, size = (
            to_pixels(open_image(content, 4095), 3),
            (24, 16) if name in SIDEWAYS else (16, 24),
        )
        assert own.shape[:2] == peek_shape(content)[:2] == size, name
        np.testing.assert_allclose(served(content), own, atol=1, err_msg=name)
    for form in ("TIFF", "AVIF", "PPM"):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Send a JPEG"):
            served(saved(PHOTO, form))


def test_a_model_with_no_white_level_guesses_alike():
    for bits in (8, 12, 16):
        content = imagecodecs.png_encode((DEEP / 4096 * 2**bits).astype(np.uint16))
        own = to_pixels(open_image(content), 1)
        np.testing.assert_allclose(decode(tf.constant(content), 1), own, atol=1)
