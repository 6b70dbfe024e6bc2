"""Answer photos that are posted over HTTP with the objects in them."""

import argparse
import sys

from keras_pscaps.cli import options
from keras_pscaps.errors import import_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="where to listen; 0.0.0.0 is every network (127.0.0.1)")
    add("--port", type=int, default=8000, help="0 takes any free one (8000)")
    search = parser.add_argument_group("what to look for")
    options.add_threshold(search)
    options.add_scale(search, "worked out for each photo")
    options.add_sizes(search)
    add = parser.add_argument_group("limits").add_argument
    add("--max-megabytes", type=float, default=25, help="the largest body (25)")
    add("--max-megapixels", type=float, default=64, help="the largest picture (64)")
    add("--queue", type=int, default=64, help="the most requests in hand at once (64)")


def run(args: argparse.Namespace) -> None:
    for module in ("fastapi", "uvicorn", "python_multipart"):
        import_extra(module, "serve", "Serving")
    from PIL import Image

    from keras_pscaps.detection.detector import Detector
    from keras_pscaps.server.app import Limits, create_app
    from keras_pscaps.server.listening import Server, address_of, bound_socket

    limits = Limits(args.max_megabytes, args.max_megapixels, args.queue)
    search = {"threshold": args.threshold, "scale": args.scale, "sizes": args.sizes}
    with bound_socket(args.host, args.port) as listener:
        detector = Detector(args.model)
        # This prepares the network, and refuses bad options, before the first request.
        detector(Image.new("RGB", (64, 64)), **search)
        server, address = (
            Server(create_app(detector, limits, **search), listener),
            address_of(listener),
        )
        print(
            f"Listening on {address}. The routes are at {address}/docs.",
            file=sys.stderr,
            flush=True,
        )
        server.run_until_stopped()
