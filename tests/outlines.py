"""Samples with polygons and rotated boxes, and ways to judge them that share no code with ours."""

import numpy as np

from pixelmill import transforms as T

ROLES = {"polygons": "polygons", "rotated_boxes": "rotated_boxes"}


def declared(*ops, **options):
    return T.Pipeline(ops, roles=ROLES, **options)


def star(rng, centre, radius):
    """A concave ring that does not cross itself, in either direction."""
    count = rng.integers(5, 14)
    angles = (np.arange(count) + rng.uniform(0, 0.8, count)) * 2 * np.pi / count
    lengths = rng.uniform(0.3, 1, (count, 1)) * radius
    ring = centre + lengths * np.stack([np.cos(angles), np.sin(angles)], 1)
    return ring[:: rng.choice([-1, 1])].astype(np.float32)


def centres(height, width):
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + 0.5


def enclosed(rings, points):
    """Which of (H, W, 2) points some ring winds round."""
    mask = np.zeros(points.shape[:2], bool)
    for ring in rings:
        rays = (ring - points[:, :, None]) @ (1, 1j)
        mask |= np.abs(np.angle(np.roll(rays, 1, 2) * rays.conj()).sum(2)) > np.pi
    return mask


def painted(rings, height, width):
    return enclosed(rings, centres(height, width)).astype(np.uint8)


def distances(points, rings):
    """How far each of (M, 2) points is from the nearest edge."""
    starts = np.concatenate(rings).astype(float)
    edges = np.concatenate([np.roll(ring, 1, 0) for ring in rings]) - starts
    offsets = points[:, None] - starts
    shares = ((offsets * edges).sum(2) / np.maximum((edges**2).sum(1), 1e-12)).clip(0, 1)
    return np.linalg.norm(offsets - shares[..., None] * edges, axis=2).min(1)


def corners(box):
    x, y, width, height, degrees = map(float, box)
    own = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
    turned = (own.real * width + 1j * own.imag * height) / 2 * np.exp(-1j * np.radians(degrees))
    return np.stack([x + turned.real, y + turned.imag], 1)


def outlined(seed=0, count=3, height=48, width=64):
    """Instances of one or two rings, some of which reach beyond the image."""
    rng = np.random.default_rng(seed)
    polygons = [
        [star(rng, rng.uniform(4, (width - 4, height - 4)), rng.uniform(8, 22)) for _ in range(n)]
        for n in rng.integers(1, 3, count)
    ]
    points = [np.concatenate(rings).clip(0, (width, height)) for rings in polygons]
    return {
        "image": rng.integers(0, 256, (height, width, 3), np.uint8),
        "polygons": polygons,
        "boxes": np.array([[*p.min(0), *p.max(0)] for p in points], np.float32).reshape(-1, 4),
        "labels": np.arange(count),
    }


def turned(seed=0, count=3, height=48, width=64):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform((15, 15, 5, 5, -180), (width - 15, height - 15, 22, 22, 180), (count, 5))
    return {
        "image": rng.integers(0, 256, (height, width, 3), np.uint8),
        "rotated_boxes": boxes.astype(np.float32),
        "labels": np.arange(count),
    }
