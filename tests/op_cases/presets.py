from importlib.util import find_spec

from support import encode, picture

from pixelmill import transforms as T

CASES = [
    T.DecodeIfNeeded(),
    (T.DecodeIfNeeded(), encode(picture())),
    T.ToImage(),
    T.ResizeToFit((20, 30)),
    T.ResizeToFit((None, 50), cover=True, rounding="floor"),
    T.RandomAffineXY((-20, 20), scale_x=(0.8, 1.2), scale_y=(0.9, 1), translate_x=(-0.1, 0.1)),
    T.RandomBrightnessContrast(),
    T.RandomGamma(),
    T.RandomHsvShift() if find_spec("cv2") else T.RandomHsvShift((0, 0), (0, 0), (0, 0)),
    T.BoxBlur((3, 7)),
    T.CoarseDropout((1, 4)),
    T.CoarseDropout((1, 4), (2, 90), (3, 9), unit="pixel", fill=1),
    T.WithPointList(T.RandomCrop(20)),
]
