"""Produces the videos of an episode, and the frames for the live view."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image

from .files import atomic_path
from .interface import Array

USUAL_FPS = 30  # An environment that states no rate is shown at this one.
LEAST_HEIGHT = 256


def side_by_side(images: list[Array]) -> Array:
    """Joins images horizontally. Small ones are enlarged without smoothing, to show what the policy sees."""
    height = max([LEAST_HEIGHT, *map(len, images)]) // 2 * 2  # H.264 needs even sides.
    sizes = [(max(1, image.shape[1] * height // len(image) // 2) * 2, height) for image in images]
    enlarged = [
        Image.fromarray(one).resize(size, Image.Resampling.NEAREST) for one, size in zip(images, sizes, strict=True)
    ]
    return np.hstack(enlarged or [np.zeros((height, height, 3), np.uint8)])


def as_jpeg(picture: Array) -> bytes:
    Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


@contextlib.contextmanager
def video(file: Path, fps: float) -> Iterator[Callable[[Array], None]]:
    """Opens an H.264 video, which every browser plays, and yields a function that adds a frame."""
    with atomic_path(file) as partial, av.open(str(partial), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream(
            "libx264", rate=round(fps) or USUAL_FPS, options={"preset": "veryfast", "threads": "1"}
        )

        def add(picture: Array) -> None:
            if not stream.codec_context.is_open:
                stream.height, stream.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))

        yield add
        container.mux(stream.encode(None))
