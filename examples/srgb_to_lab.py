"""Convert a photograph from sRGB to CIELAB with fastops, and race scikit-image.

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
TO_XYZ = np.array(
    [
        [0.412453, 0.357580, 0.180423],
        [0.212671, 0.715160, 0.072169],
        [0.019334, 0.119193, 0.950227],
    ]
) / [[0.95047], [1.0], [1.08883]]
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


def srgb_to_lab(image: np.ndarray) -> np.ndarray:
    """An 8-bit or 16-bit RGB image as float32 L*, a* and b*."""
    red, green, blue = (linear_light(image[..., channel]) for channel in range(3))
    x, y, z = (
        perceived(fo.add_(fo.add_(fo.mul(red, r), green, alpha=g), blue, alpha=b))
        for r, g, b in TO_XYZ.tolist()
    )
    lab = np.empty((3, *image.shape[:-1]), np.float32)  # planar, so that stores are contiguous
    fo.scale(y, 116, -16, out=lab[0])
    fo.mul(fo.sub_(x, y), 500, out=lab[1])
    fo.mul(fo.sub_(y, z), 200, out=lab[2])
    return np.moveaxis(lab, 0, -1)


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

    error = abs(srgb_to_lab(image) - color.rgb2lab(image)).max()
    ours = milliseconds(lambda: srgb_to_lab(image))
    theirs = milliseconds(lambda: color.rgb2lab(image))
    print(f"{image.shape[1]} x {image.shape[0]} pixels, largest difference {error:.1e}")
    print(f"fastops {ours:.1f} ms, scikit-image {theirs:.1f} ms: {theirs / ours:.1f}x faster")
    return 0 if error <= TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
