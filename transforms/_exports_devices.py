from pixelmill.transforms.ops.device import ToDevice, ToTorch

__all__ = ["ToDevice", "ToTorch"]
