"""The parts of a picture's file, and the orientation that they state, in TensorFlow ops."""

from collections.abc import Callable

import tensorflow as tf

from keras_pscaps.backends import Tensor
from keras_pscaps.data.pictures.pillow import ORIENTATION_TAG

_EXIF = b"Exif\0\0"
_JPEG_APP1, _JPEG_PIXELS = 0xE1, 0xDA
_SHORT, _LONG = 3, 4


def holds(content: Tensor, start: int, text: bytes) -> Tensor:
    return tf.strings.substr(tf.strings.join([content, " " * start]), start, len(text)) == text


def number(data: Tensor, start: Tensor, size: int, little_endian: Tensor = True) -> Tensor:
    """The integers at these places. Past the data's end, its last byte is read again."""
    places = tf.clip_by_value(tf.expand_dims(start, -1) + tf.range(size), 0, tf.size(data) - 1)
    shifts = 8 * tf.where(little_endian, tf.range(size), tf.range(size)[::-1])
    return tf.reduce_sum(tf.bitwise.left_shift(tf.gather(data, places), shifts), axis=-1)


def orientation(content: Tensor, data: Tensor) -> Tensor:
    """From 1 to 8, as Pillow reads it: from the file's own EXIF block, or else from its XMP."""
    readers = [
        (holds(content, 0, b"\xff\xd8"), lambda: _jpeg_metadata(content, data)),
        (holds(content, 0, b"\x89PNG"), lambda: _png_metadata(content, data)),
        (holds(content, 8, b"WEBP"), lambda: _webp_metadata(content, data)),
    ]
    exif, xmp = tf.case(readers, lambda: (tf.constant(""), tf.constant("")))
    stated = _in_exif(tf.where(holds(exif, 0, _EXIF), _after(exif, _EXIF), exif))
    digit = tf.strings.substr(_after(xmp, b"tiff:Orientation"), 0, 3)
    digit = _bytes_of(tf.strings.regex_replace(digit, '(?s)^(?:="|>)([1-8]).*|.+', r"\1"))[0]
    turn = tf.where(stated >= 0, stated, digit - ord("0"))
    return tf.where((turn >= 1) & (turn <= 8), turn, 1)


def png_chunks(content: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    """Each chunk's kind and its body."""

    def step(place: Tensor) -> Tensor:
        is_last = tf.strings.substr(content, place + 4, 4) == "IEND"
        return tf.where(is_last, 0, number(data, place, 4, False) + 12)

    places = _walk(data, 8, step)
    bodies = _cut(content, places + 8, number(data, places, 4, False))
    return _cut(content, places + 4, 4), bodies


def _walk(data: Tensor, first: int, step: Callable[[Tensor], Tensor]) -> Tensor:
    """Where each part starts. `step` gives the distance to the next, or 0 after the last."""

    def advance(place: Tensor, _: Tensor, places: Tensor) -> tuple[Tensor, ...]:
        distance = step(place)
        return place + distance, distance > 0, places.write(places.size(), place)

    def goes_on(place: Tensor, has_more: Tensor, _: Tensor) -> Tensor:
        return has_more & (place > 0) & (place <= tf.size(data) - 8)

    places = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
    return tf.while_loop(goes_on, advance, (first, True, places))[2].stack()


def _cut(content: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    return tf.strings.substr(content, starts, tf.zeros_like(starts) + lengths)


def _first(texts: Tensor, wanted: Tensor) -> Tensor:
    return tf.concat([tf.boolean_mask(texts, wanted), [""]], 0)[0]


def _after(text: Tensor, marker: bytes) -> Tensor:
    """What follows the first `marker`, or nothing."""
    return tf.concat([tf.strings.split([text], marker, maxsplit=1).values, ["", ""]], 0)[1]


def _starts_with(texts: Tensor, start: bytes) -> Tensor:
    return tf.strings.substr(texts, 0, len(start)) == start


def _bytes_of(text: Tensor) -> Tensor:
    """With a zero after them, so that there is always one."""
    return tf.cast(tf.io.decode_raw(tf.strings.join([text, "\0"]), tf.uint8), tf.int32)


def _jpeg_metadata(content: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    def step(place: Tensor) -> Tensor:
        marker = data[place + 1]
        is_filler = (data[place] != 0xFF) | (marker == 0xFF) | (marker == 0)
        length = tf.where(marker == _JPEG_PIXELS, 0, number(data, place + 2, 2, False) + 2)
        return tf.where(is_filler, 1, length)

    places = _walk(data, 2, step)
    places = tf.boolean_mask(places, number(data, places, 2, False) == 0xFF00 + _JPEG_APP1)
    bodies = _cut(content, places + 4, number(data, places + 2, 2, False) - 2)
    is_xmp = _starts_with(bodies, b"http://ns.adobe.com/xap/1.0/\0")
    return _first(bodies, _starts_with(bodies, _EXIF)), _first(bodies, is_xmp)


def _webp_metadata(content: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    places = _walk(data, 12, lambda place: 8 + (number(data, place + 4, 4) + 1) // 2 * 2)
    kinds, bodies = _cut(content, places, 4), _cut(content, places + 8, number(data, places + 4, 4))
    return _first(bodies, kinds == "EXIF"), _first(bodies, kinds == "XMP ")


def _png_metadata(content: Tensor, data: Tensor) -> tuple[Tensor, Tensor]:
    kinds, bodies = png_chunks(content, data)

    def text(key: bytes) -> Tensor:
        is_named = _starts_with(bodies, key + b"\0")
        kind, body = _first(kinds, is_named), _after(_first(bodies, is_named), b"\0")
        # An iTXt has two bytes about its packing, and then a language and a translated key.
        is_packed = (kind == "zTXt") | ((kind == "iTXt") & holds(body, 0, b"\1"))
        skipped = tf.where(kind == "iTXt", 2, tf.cast(kind == "zTXt", tf.int32))
        body = tf.strings.substr(body, skipped, -1)
        body = tf.where(kind == "iTXt", _after(_after(body, b"\0"), b"\0"), body)
        return tf.cond(is_packed, lambda: tf.io.decode_compressed(body, "ZLIB"), lambda: body)

    # ImageMagick writes EXIF as text: three lines of heading, and then hexadecimal digits.
    written = tf.strings.regex_replace(text(b"Raw profile type exif"), r"^(.*\n){3}|\s", "")
    digits = _bytes_of(written) % 16 + 9 * (_bytes_of(written) // 64)
    values = 16 * digits[:-1:2][: tf.size(digits[1:-1:2])] + digits[1:-1:2]
    every_byte = [bytes([value]) for value in range(256)]
    from_text = tf.strings.reduce_join(tf.gather(every_byte, values % 256))
    exif = _first(bodies, kinds == "eXIf")
    return tf.where(exif == "", from_text, exif), text(b"XML:com.adobe.xmp")


def _in_exif(exif: Tensor) -> Tensor:
    """The orientation's entry, or -1 if there is none."""
    data, little = _bytes_of(exif), holds(exif, 0, b"II")
    table = number(data, 4, 4, little)
    entries = table + 2 + 12 * tf.range(number(data, table, 2, little))
    kinds = number(data, entries + 2, 2, little)
    values = tf.where(kinds == _SHORT, *(number(data, entries + 8, n, little) for n in (2, 4)))
    values *= tf.cast((kinds == _SHORT) | (kinds == _LONG), tf.int32)
    is_tag = number(data, entries, 2, little) == ORIENTATION_TAG
    return tf.maximum(tf.reduce_max(tf.where(is_tag, values, -1)), -1)
