"""Parsing the XML of Pascal VOC and of CVAT."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from keras_pscaps.data.account import Account
from keras_pscaps.data.readers.tree import Tree, head
from keras_pscaps.files import not_utf8, read_text

_DECLARATION = re.compile(r"<\?xml .*?\?>")
_OTHER_ENCODING = re.compile(r"""encoding\s*=\s*["'](?!utf|unicode|(us-)?ascii)""", re.IGNORECASE)
_LINE = " line"


def with_root(tree: Tree, tag: str) -> list[Path]:
    """The XML files whose first element has that name."""
    firsts = ((f, re.search(rb"<(\w+)[\s>/]", head(f))) for f in tree.with_suffix(".xml"))
    return [file for file, first in firsts if first and first[1].lower() == tag.encode()]


def parse(file: Path, account: Account) -> Element | None:
    """With its tags in lower case. None for a damaged file, which is written in the account."""
    text = read_text(file)
    declaration = _DECLARATION.search(text)
    # Text in another encoding can be valid UTF-8 by chance, and would be garbled.
    if declaration and _OTHER_ENCODING.search(declaration[0]) and not text.isascii():
        raise not_utf8(file, 'Its first line must say `encoding="UTF-8"` too.')
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: builder.start(
        tag.lower(), attributes | {_LINE: str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    try:
        # The declaration may follow a blank line.
        parser.Parse(_DECLARATION.sub("", text, count=1), True)
    except expat.ExpatError as error:
        account.skip(f"{file}, line {error.lineno}: the XML is damaged ({error}).", file)
        return None
    account.annotations.add(file)
    return builder.close()


def where(file: Path, element: Element) -> str:
    return f"{file}, line {element.get(_LINE)}"


def text_of(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
