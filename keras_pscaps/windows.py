"""Where each window of a feature map lies in the image, and what its four box numbers mean."""

from dataclasses import dataclass

# In a row of (left, top, right, bottom, label), these labels mark what is not an object.
PADDING = -1
IGNORED = -2
BOX_NUMBERS = 4
# The grey that lies beyond a photo's edge, in training and in detection alike.
BEYOND = 114


@dataclass(frozen=True)
class WindowGrid:
    """Window i of a row or column is centred at `offset + i * stride`, from the image's corner.

    A window gives the step (x, y) from its centre to its object's, in units of `step_unit`, and
    the logarithms of the object's width and height over `object_size`.
    """

    stride: int
    offset: float
    object_size: float

    @property
    def step_unit(self) -> float:
        return self.object_size / 4

    @property
    def narrowest_voters(self) -> float:
        """However thin an object is, the places in a band of this many pixels vote for it."""
        return 2.0 * self.stride
