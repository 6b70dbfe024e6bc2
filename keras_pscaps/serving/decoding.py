"""`open_image` in TensorFlow ops, for the SavedModel. What it cannot decode alike, it refuses."""

from functools import partial

import numpy as np
import tensorflow as tf

from keras_pscaps import depth
from keras_pscaps.backends import Tensor
from keras_pscaps.serving.containers import holds, number, orientation, png_chunks

# ITU-R 601, as Pillow converts colour to grey.
_LUMA = (0.299, 0.587, 0.114)
_WHITES = np.array(depth.WHITES, np.float32)
_REFUSAL = "This image cannot be decoded here. Send a JPEG, PNG, WebP, GIF or uncompressed BMP."


def decode(content: Tensor, channels: int, white: float | None = None) -> Tensor:
    """Upright float pixels (H, W, channels), with transparent parts white."""
    data = tf.cast(tf.io.decode_raw(content, tf.uint8), tf.int32)
    decoders = [
        (holds(content, 0, b"\xff\xd8\xff"), lambda: _jpeg(content)),
        (holds(content, 0, b"\x89PNG"), lambda: _png(content, data, white)),
        (holds(content, 0, b"GIF8"), lambda: _gif(content, data)),
        (holds(content, 0, b"BM"), lambda: _bmp(data)),
    ]
    image = tf.case(decoders, lambda: _webp(content))
    opacity = image[..., 3:] / 255
    colour = tf.round(opacity * image[..., :3] + (1 - opacity) * 255)
    if channels == 1:
        colour = tf.round(tf.reduce_sum(colour * _LUMA, axis=-1, keepdims=True))
    return tf.ensure_shape(_upright(colour, orientation(content, data)), (None, None, channels))


def _require(condition: Tensor) -> None:
    tf.debugging.Assert(condition, [_REFUSAL])


def _with_opacity(image: Tensor) -> Tensor:
    missing = 4 - tf.shape(image)[-1]
    return tf.pad(tf.cast(image, tf.float32), [[0, 0], [0, 0], [0, missing]], constant_values=255)


def _jpeg(content: Tensor) -> Tensor:
    return _with_opacity(tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE"))


def _webp(content: Tensor) -> Tensor:
    _require(holds(content, 8, b"WEBP"))
    return _with_opacity(tf.io.decode_image(content, expand_animations=False))


def _png(content: Tensor, data: Tensor, white: float | None) -> Tensor:
    def deep() -> Tensor:
        image = tf.cast(tf.io.decode_png(content, 4, tf.uint16), tf.float32)
        colour, opacity = image[..., :3], image[..., 3:]
        peak = tf.reduce_max(opacity)
        opaque = tf.where(tf.reduce_any(peak == _WHITES), peak, 65535.0)
        levels = tf.concat([colour / _white_level(colour, white), opacity / opaque], axis=-1)
        return tf.round(tf.minimum(levels, 1) * 255)

    def plain() -> Tensor:
        kinds, _ = png_chunks(content, data)
        is_clear = (data[25] >= 4) | tf.reduce_any(kinds == "tRNS")
        # With under 8 bits, the opacity that TensorFlow fills in is nearly transparent.
        parts = (partial(tf.io.decode_png, content, channels) for channels in (4, 3))
        return _with_opacity(tf.cond(is_clear, *parts))

    return tf.cond(number(data, 24, 1) == 16, deep, plain)


def _white_level(colour: Tensor, white: float | None) -> Tensor:
    """As `to_8_bits` chooses it."""
    own = tf.reduce_min(tf.where(tf.reduce_max(colour) <= _WHITES, _WHITES, 65535.0))
    is_widened = tf.reduce_all(colour % 257 == 0) | tf.reduce_all(colour % 256 == 0)
    own = tf.where(is_widened, 65535.0, own)
    if not white:
        return own
    above = tf.reduce_mean(tf.cast(colour > white, tf.float32))
    return tf.where(above > depth.MOST_ABOVE_WHITE, own, float(white))


def _gif(content: Tensor, data: Tensor) -> Tensor:
    """TensorFlow ignores a GIF's transparency, so that colour is painted white in its palette."""

    def skip_extension(place: Tensor, control: Tensor) -> tuple[Tensor, Tensor]:
        (end,) = tf.while_loop(lambda at: data[at] > 0, lambda at: [at + data[at] + 1], [place + 2])
        return end + 1, tf.where(data[place + 1] == 0xF9, place, control)

    first = 13 + data[10] // 128 * 3 * 2 ** (data[10] % 8 + 1)
    frame, control = tf.while_loop(lambda at, _: data[at] == 0x21, skip_extension, (first, 0))
    palette = tf.where(data[frame + 9] >= 128, frame + 10, 13)

    def replaced(text: Tensor, start: Tensor, new: bytes) -> Tensor:
        rest = tf.strings.substr(text, start + len(new), -1)
        return tf.strings.join([tf.strings.substr(text, 0, start), new, rest])

    def opaque() -> Tensor:
        painted = replaced(content, palette + 3 * data[control + 6], b"\xff\xff\xff")
        return replaced(painted, control + 3, b"\0")

    is_keyed = (control > 0) & (data[control + 3] % 2 == 1)
    keyless = tf.cond(is_keyed, opaque, lambda: content)
    return _with_opacity(tf.io.decode_image(keyless, 3, expand_animations=False))


def _bmp(data: Tensor) -> Tensor:
    """TensorFlow's own decoder ignores a palette, and takes an unused fourth byte for opacity."""
    start, header, width, height, packing, red, alpha = tf.unstack(
        number(data, tf.constant([10, 14, 18, 22, 30, 54, 66]), 4)
    )
    bits = number(data, 28, 2)
    has_masks = (packing == 3) & (bits == 32) & (red == 0xFF0000)
    _require((header >= 40) & (bits != 16) & ((packing == 0) | has_masks))
    row_bytes = (width * bits + 31) // 32 * 4
    rows = tf.reshape(data[start : start + tf.abs(height) * row_bytes], (-1, row_bytes))
    rows = tf.cond(height > 0, lambda: rows[::-1], lambda: rows)
    places = tf.range(width) * bits

    def from_palette() -> Tensor:
        packed = tf.gather(rows, places // 8, axis=1)
        numbers = tf.bitwise.right_shift(packed, 8 - bits - places % 8) % 2**bits
        return tf.gather(data, 14 + header + 4 * numbers[..., None] + [2, 1, 0])

    def direct() -> Tensor:
        count = tf.where(has_masks & (header >= 56) & (alpha != 0), 4, 3)
        return tf.gather(rows, places[:, None] // 8 + tf.constant([2, 1, 0, 3])[:count], axis=1)

    return _with_opacity(tf.cond(bits <= 8, from_palette, direct))


def _upright(image: Tensor, turn: Tensor) -> Tensor:
    image = tf.cond(turn >= 5, lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    # Each four orientations mirror no axis, then the columns, then both, then the rows.
    flips = tf.constant([[False, False], [False, True], [True, True], [True, False]])
    return tf.reverse(image, tf.where(flips[(turn - 1) % 4])[:, 0])
