"""The routes: post a photo, and get its objects."""

import asyncio
import json
import math
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import RedirectResponse, Response
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

import keras_pscaps
from keras_pscaps.data.decode import opened
from keras_pscaps.data.pictures.kinds import (
    HEADER_BYTES,
    ImageTooLargeError,
    UnreadableImageError,
    UnsupportedImageError,
    format_of,
)
from keras_pscaps.detection.detector import Detector
from keras_pscaps.errors import InputError, check_count, check_positive

_MOST_PAGES = 32
_STATUSES: dict[type, int] = {ImageTooLargeError: 413, UnsupportedImageError: 415}


@dataclass(frozen=True)
class Limits:
    """`queue` counts the requests that are being uploaded, are waiting or are being searched."""

    megabytes: float
    megapixels: float
    queue: int
    upload_seconds: float = 30

    def __post_init__(self) -> None:
        check_positive("--max-megabytes", self.megabytes, maximum=10_000)
        check_positive("--max-megapixels", self.megapixels, maximum=10_000)
        check_count("--queue", self.queue, maximum=100_000)


class FoundObject(BaseModel):
    name: str
    score: float
    point: list[float] = Field(description="The centre's x and y, in the upright photo's pixels.")
    box: list[float] = Field(description="Left, top, right and bottom.")
    angle: float | None = Field(None, description="Only from a detector that knows angles.")


class Photo(BaseModel):
    file: str | None = Field(description="The name that a form gave the file.")
    objects: list[FoundObject]


_FILE = {"type": "string", "format": "binary"}
_BODY = {
    "required": True,
    "content": {
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
        "application/octet-stream": {"schema": _FILE},
    },
}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"model": list[Photo], "description": "What `detect --json` prints."},
    400: {"description": "No photo was sent, or it is damaged."},
    408: {"description": "The upload took too long."},
    413: {"description": "The body or the picture is past its limit."},
    415: {"description": "The file is no picture of a known kind."},
    503: {"description": "The queue is full. Try again shortly."},
}


def create_app(detector: Detector, limits: Limits, **search: Any) -> FastAPI:
    """`search` holds the options of `Detector.each`, for every request."""
    app = FastAPI(title="keras-pscaps", version=keras_pscaps.__version__, redoc_url=None)
    # One photo at a time: the network uses every core, and only one is ever held decoded.
    worker, turn, admitted = ThreadPoolExecutor(1), asyncio.Lock(), set[Request]()

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.get("/health", summary="Say that the detector is ready, and how busy it is")
    async def health() -> Response:
        return _json(
            {"status": "ok", "classes": detector.info["class_names"], "queue": len(admitted)}
        )

    @app.post(
        "/detect",
        summary="Find the objects in a photo",
        responses=_ANSWERS,
        openapi_extra={"requestBody": _BODY},
    )
    async def detect(
        request: Request, threshold: float | None = Query(None, gt=0, lt=1)
    ) -> Response:
        if len(admitted) >= limits.queue:
            message = f"The queue of {limits.queue} requests is full. Try again shortly."
            raise HTTPException(503, message, {"Retry-After": "1"})
        admitted.add(request)
        try:
            name, content = await _photo(request, limits)
            await asyncio.to_thread(_check_picture, content, limits)
            options = search if threshold is None else search | {"threshold": threshold}
            async with turn:
                if await request.is_disconnected():
                    raise ClientDisconnect
                results = await asyncio.wrap_future(worker.submit(detector, content, **options))
            return _json([replace(found, file=name).to_json() for found in results])
        except ClientDisconnect:
            return Response(status_code=400)
        except InputError as error:
            raise HTTPException(_STATUSES.get(type(error), 400), str(error)) from error
        finally:
            admitted.remove(request)

    return app


def _json(value: Any) -> Response:
    return Response(json.dumps(value), media_type="application/json")


async def _photo(request: Request, limits: Limits) -> tuple[str | None, bytes]:
    """The file's name and content, from a form or from the bare body."""
    body = _limited_body(request, limits)
    try:
        async with asyncio.timeout(limits.upload_seconds):
            if (
                not request.headers.get("content-type", "")
                .lower()
                .startswith("multipart/form-data")
            ):
                return None, b"".join([chunk async for chunk in body])
            form = await MultiPartParser(request.headers, body, max_files=1, max_fields=0).parse()
    except TimeoutError:
        raise HTTPException(
            408, f"The upload took over {limits.upload_seconds:g} seconds."
        ) from None
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"A form must hold one file, and nothing else. {error}") from error
    try:
        file = next(iter(form.values()), None)
        return (file.filename, await file.read()) if isinstance(file, UploadFile) else (None, b"")
    finally:
        await form.close()


async def _limited_body(request: Request, limits: Limits) -> AsyncGenerator[bytes, None]:
    room = limits.megabytes * 1e6
    message = f"The body is past the limit of {limits.megabytes:g} megabytes. Send a smaller file."
    if int(request.headers.get("content-length", 0)) > room:
        raise HTTPException(413, message)
    async for chunk in request.stream():
        room -= len(chunk)
        if room < 0:
            raise HTTPException(413, message)
        yield chunk


def _check_picture(content: bytes, limits: Limits) -> None:
    """From the header alone, so that a refusal never waits in the queue."""
    if not content:
        raise HTTPException(400, "There is no photo. Send one as the body, or as a form's file.")
    try:
        format_of(content[:HEADER_BYTES], "The file")
    except UnreadableImageError as error:
        raise HTTPException(415, str(error)) from error
    with opened(content) as pages:
        count = len(pages)
        pixels = sum(math.prod(pages[number].size) for number in range(min(count, _MOST_PAGES)))
    if count > _MOST_PAGES:
        raise ImageTooLargeError(f"The file is past the limit of {_MOST_PAGES} pages. Split it.")
    if pixels > limits.megapixels * 1e6:
        raise ImageTooLargeError(
            f"The picture has {pixels:,} pixels, which is past the limit of "
            f"{limits.megapixels:g} megapixels. Scale it down."
        )
