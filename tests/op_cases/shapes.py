from support import noise

from pixelmill import transforms as T

CASES = [
    T.ResizeToBucket(32 * 32, 8),
    T.ResizeToBucket(buckets=[(16, 24), (24, 16)], crop="center", interpolation="lanczos"),
    T.Letterbox(40, stride=16),
    T.KeepGeometry(),
    T.Schedule({0: T.Resize(20), 3: [T.Resize(30), T.RandomHorizontalFlip()]}),
    (T.RandomBatchResize([16, (24, 32)]), {"image": noise(4, 9, 8, 3)}),
]
