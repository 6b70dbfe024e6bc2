"""What an ONNX or LiteRT file is told about itself."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from keras_pscaps.detection.exports import record_text
from keras_pscaps.models.info import info_or_defaults
from keras_pscaps.serving.job import Job

RECORD = "keras_pscaps"


def metadata(
    job: Job, format: str, graph: bytes, convert: Callable[[Any], bytes]
) -> tuple[dict[str, Any], str]:
    """The facts for any client, and the record from which `Detector` opens the file."""
    info, search = info_or_defaults(job.model), job.search
    info["threshold"] = search.threshold if search else info["threshold"]
    plain: dict[str, Any] = {
        "class_names": info["class_names"],
        "threshold": info["threshold"],
        "image_size": job.size,
        **(asdict(search) if search else {}),
    }
    network = convert(job.bare_network()) if search else None
    return plain, record_text(graph, network, format, {"info": info, "options": job.options})
