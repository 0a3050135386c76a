"""Convert a photograph from sRGB to CIELAB with fastops, op by op and fused, and race scikit-image.

python examples/srgb_to_lab.py [PHOTOGRAPH]
"""

import argparse
import sys
import timeit
from collections.abc import Callable

import numpy as np
from skimage import color, data, io

import fastops as fo

# Linear sRGB to XYZ (ITU-R BT.709 primaries), each row over that coordinate of the D65 white.
TO_XYZ = (
    (0.412453 / 0.95047, 0.357580 / 0.95047, 0.180423 / 0.95047),
    (0.212671, 0.715160, 0.072169),
    (0.019334 / 1.08883, 0.119193 / 1.08883, 0.950227 / 1.08883),
)
TOLERANCE = 1e-3


def linear_light(channel: np.ndarray) -> np.ndarray:
    """Undo sRGB's transfer curve."""
    level = fo.div(channel, np.iinfo(channel.dtype).max)
    curved = fo.pow_(fo.scale(level, 1 / 1.055, 0.055 / 1.055), 2.4)
    return fo.where(fo.gt(level, 0.04045), curved, fo.mul(level, 1 / 12.92), out=curved)


def perceived(ratio: np.ndarray) -> np.ndarray:
    """CIELAB's cube root, with its straight part near black."""
    root = fo.cbrt(ratio)
    return fo.where(fo.gt(ratio, 0.008856), root, fo.scale(ratio, 7.787, 16 / 116), out=root)


def srgb_to_lab(*channels: np.ndarray) -> tuple[np.ndarray, ...]:
    """8-bit or 16-bit red, green and blue as float32 L*, a* and b*."""
    red, green, blue = map(linear_light, channels)
    x, y, z = (
        perceived(fo.add_(fo.add_(fo.mul(red, r), green, alpha=g), blue, alpha=b))
        for r, g, b in TO_XYZ
    )
    return fo.scale(y, 116, -16), fo.mul_(fo.sub(x, y), 500), fo.mul_(fo.sub(y, z), 200)


def read_rgb(path: str) -> np.ndarray:
    try:
        image = io.imread(path)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {path}: {error}")
    if image.dtype not in (np.uint8, np.uint16) or image.ndim not in (2, 3):
        sys.exit(f"{path}: expected one 8-bit or 16-bit image, got {image.dtype} {image.shape}")
    image = np.atleast_3d(image)
    return image[..., :3] if image.shape[-1] >= 3 else color.gray2rgb(image[..., 0])


def milliseconds(call: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(call, number=1, repeat=7))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photograph", nargs="?", help="by default, scikit-image's retina")
    path = parser.parse_args().photograph
    image = read_rgb(path) if path else data.retina()

    channels, expected = np.moveaxis(image, -1, 0), np.moveaxis(color.rgb2lab(image), -1, 0)
    theirs = milliseconds(lambda: color.rgb2lab(image))
    print(f"{image.shape[1]} x {image.shape[0]} pixels: scikit-image {theirs:.1f} ms")
    errors = []
    for name, convert in {"op by op": srgb_to_lab, "fused": fo.fuse(srgb_to_lab)}.items():
        errors.append(abs(convert(*channels) - expected).max())
        ours = milliseconds(lambda convert=convert: convert(*channels))
        print(
            f"{name}: {ours:.1f} ms, {theirs / ours:.1f}x faster, off by {errors[-1]:.1e} at most"
        )
    return 0 if all(error <= TOLERANCE for error in errors) else 1


if __name__ == "__main__":
    sys.exit(main())
