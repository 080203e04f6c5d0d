from pixelmill import transforms as T

CASES = [
    T.Rotate(30, "bicubic", expand=True, fill=7),
    T.RandomRotation(40, center=(3, 4), fill=None),
    T.RandomRotate90(),
    T.Affine(10, (0.1, -0.2), 1.2, (5, -8), "bilinear", translate_unit="share"),
    T.RandomAffine(20, (0.1, 0.2), (0.8, 1.2), 10, padding_mode="wrap", arithmetic="opencv"),
]
