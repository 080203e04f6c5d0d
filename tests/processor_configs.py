"""The preprocessor_config.json of some published models, and small settings for each processor."""

import json

_OPENAI = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_HALF = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
_USUAL = {"do_normalize": True, "do_rescale": True, "do_resize": True, "rescale_factor": 1 / 255}
# What a processor with the torchvision back end adds when it is saved.
_FAST = {
    **dict.fromkeys(["crop_size", "device", "do_center_crop", "input_data_format"]),
    **{"data_format": "channels_first", "default_to_square": True, "return_tensors": None},
}


def square(side):
    return {"height": side, "width": side}


def save(folder, family, settings):
    """Write a processor's file, and return its folder."""
    config = {"image_processor_type": f"{family}ImageProcessor", **settings}
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    return folder


# fmt: off
PUBLISHED = {
    "Qwen2-VL": ("Qwen2VL", {
        **_OPENAI, "min_pixels": 3136, "max_pixels": 12845056, "patch_size": 14,
        "temporal_patch_size": 2, "merge_size": 2, "processor_class": "Qwen2VLProcessor",
    }),
    "Qwen2-VL, saved by transformers 4": ("Qwen2VL", {
        **_OPENAI, **_USUAL, "do_convert_rgb": True, "min_pixels": 200704, "max_pixels": 1003520,
        "size": {"max_pixels": 12845056, "min_pixels": 3136}, "resample": 3,
    }),
    "Qwen3-VL": ("Qwen2VL", {
        **_HALF, "size": {"longest_edge": 16777216, "shortest_edge": 65536}, "patch_size": 16,
        "image_processor_type": "Qwen2VLImageProcessorFast", "processor_class": "Qwen3VLProcessor",
    }),
    "SigLIP2": ("Siglip2", {
        **_HALF, **_USUAL, "do_convert_rgb": None, "max_num_patches": 256, "patch_size": 16,
        "resample": 2, "processor_class": "Siglip2Processor",
    }),
    "LLaVA-NeXT": ("LlavaNext", {
        **_OPENAI, **_USUAL, "aspect_ratio_setting": "anyres", "crop_size": square(336),
        "do_center_crop": True, "do_convert_rgb": True, "do_pad": True, "resample": 3,
        "image_grid_pinpoints": [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]],
        "size": {"shortest_edge": 336},
    }),
    "InternVL3": ("GotOcr2", {
        **_IMAGENET, **_USUAL, **_FAST, "crop_to_patches": False, "do_convert_rgb": True,
        "image_processor_type": "GotOcr2ImageProcessorFast", "max_patches": 12, "min_patches": 1,
        "processor_class": "InternVLProcessor", "resample": 3, "size": square(448),
    }),
    "Gemma 3": ("Gemma3", {
        **_HALF, **_USUAL, "do_convert_rgb": None, "do_pan_and_scan": None, "resample": 2,
        "image_seq_length": 256, "pan_and_scan_max_num_crops": None, "size": square(896),
        "pan_and_scan_min_crop_size": None, "pan_and_scan_min_ratio_to_activate": None,
    }),
    "SmolVLM": ("Idefics3", {
        **_HALF, **_USUAL, "do_convert_rgb": True, "do_image_splitting": True, "do_pad": True,
        "max_image_size": {"longest_edge": 512}, "resample": 1, "size": {"longest_edge": 2048},
    }),
    "DINOv3": ("DINOv3ViT", {
        **_IMAGENET, **_USUAL, **_FAST, "disable_grouping": None, "do_convert_rgb": None,
        "image_processor_type": "DINOv3ViTImageProcessorFast", "resample": 2, "size": square(224),
    }),
    "SAM": ("Sam", {
        **_IMAGENET, **_USUAL, "do_convert_rgb": True, "do_pad": True, "pad_size": square(1024),
        "processor_class": "SamProcessor", "resample": 2, "size": {"longest_edge": 1024},
    }),
    "Depth Anything": ("DPT", {
        **_IMAGENET, **_USUAL, "do_pad": False, "ensure_multiple_of": 14, "resample": 3,
        "keep_aspect_ratio": True, "size": square(518), "size_divisor": None,
    }),
    "Donut": ("Donut", {
        **_HALF, "do_align_long_axis": False, "do_normalize": True, "do_pad": True, "resample": 2,
        "do_resize": True, "do_thumbnail": True, "size": [960, 1280],
    }),
    "RT-DETR": ("RTDetr", {
        **_IMAGENET, **_USUAL, "do_convert_annotations": True, "do_normalize": False,
        "do_pad": False, "format": "coco_detection", "pad_size": None, "size": square(640),
    }),
    "OWLv2": ("Owlv2", {**_OPENAI, **_USUAL, "do_pad": True, "resample": 2, "size": square(960)}),
    "Mask2Former": ("Mask2Former", {
        **_IMAGENET, **_USUAL, "_max_size": 1333, "ignore_index": 255, "num_labels": 133,
        "reduce_labels": False, "resample": 2, "size": square(384), "size_divisor": 32,
    }),
}

_PINS = {"image_grid_pinpoints": [[24, 24], [24, 48], [48, 24], [48, 48], [72, 24], [24, 96]]}
_SCAN = {
    "do_pan_and_scan": True, "pan_and_scan_min_crop_size": 20, "pan_and_scan_max_num_crops": 4,
    "pan_and_scan_min_ratio_to_activate": 1.2,
}
_TILES = {"size": {"longest_edge": 75}, "max_image_size": {"longest_edge": 20}}
_LIMITS = {"shortest_edge": 40, "longest_edge": 70}
_BOX = {"height": 40, "width": 56}
# Each processor's first settings are its usual way of working, at a small size.
SMALL = {
    "Qwen2VL": [
        {"min_pixels": 3136, "max_pixels": 9000},
        {"size": {"shortest_edge": 500, "longest_edge": 4000}, "patch_size": 3, "merge_size": 3},
        {"max_pixels": 5000, "temporal_patch_size": 1, "merge_size": 1, "resample": 1},
        {"max_pixels": 5000, "temporal_patch_size": 3, "do_rescale": False, "do_normalize": False},
        {"do_resize": False, "patch_size": 1, "merge_size": 1},
    ],
    "Siglip2": [
        {"max_num_patches": 30, "patch_size": 8},
        {"max_num_patches": 1, "do_convert_rgb": True, "resample": 3},
        {"max_num_patches": 700, "patch_size": 2, "do_rescale": False, "do_normalize": False},
    ],
    "Llava": [
        {"size": 40, "crop_size": 40, "do_pad": True},
        {"size": 40, "crop_size": 33},
        {"size": _BOX, "do_center_crop": False, "do_pad": True, "image_mean": [0.1, 0.9, 0.5]},
    ],
    "LlavaNext": [
        {**_PINS, "size": 24, "crop_size": 24},
        {**_PINS, "size": 18, "crop_size": 18},
        {**_PINS, "size": 30, "crop_size": 24, "resample": 2},
        {**_PINS, "size": _BOX, "crop_size": 24, "do_center_crop": False},
        {"image_grid_pinpoints": [[24, 48]], "size": 24, "crop_size": 24, "do_pad": False},
    ],
    "LlavaOnevision": [{**_PINS, "size": square(24)}],
    "GotOcr2": [
        {"size": square(16), "crop_to_patches": True},
        {"size": square(50), "crop_to_patches": True, "min_patches": 2, "max_patches": 6},
        {"size": {"height": 30, "width": 17}, "crop_to_patches": True, "max_patches": 9},
        {"size": _BOX, "crop_to_patches": True, "max_patches": 1},
        {"size": _BOX},
    ],
    "Gemma3": [
        {**_SCAN, "size": square(32)},
        {**_SCAN, "size": _BOX, "pan_and_scan_max_num_crops": 1, "pan_and_scan_min_crop_size": 1},
        {**_SCAN, "size": _BOX, "pan_and_scan_min_ratio_to_activate": 1, "resample": 3},
        {"size": square(32)},
    ],
    "Idefics3": [
        _TILES,
        {**_TILES, "return_row_col_info": True, "do_resize": False},
        {**_TILES, "size": {"longest_edge": 15}, "return_row_col_info": True},
        {**_TILES, "do_image_splitting": False, "resample": 2},
        {**_TILES, "size": _BOX, "do_pad": False},
    ],
    "SmolVLM": [_TILES],
    "DINOv3ViT": [
        {"size": square(48)},
        {"size": {"shortest_edge": 40}, "do_center_crop": True, "crop_size": 45, "resample": 3},
        {"size": _BOX, "rescale_factor": 1 / 127.5, "do_normalize": False, "do_convert_rgb": True},
    ],
    "Sam": [
        {"size": {"longest_edge": 64}, "pad_size": square(64)},
        {"size": {"longest_edge": 75}, "pad_size": None, "resample": 3},
        {"size": {"longest_edge": 64}, "do_pad": False, "do_center_crop": True, "crop_size": 33},
    ],
    "DPT": [
        {"size": 48},
        {"size": {"height": 35, "width": 49}, "ensure_multiple_of": 14},
        {"size": _BOX, "keep_aspect_ratio": True, "ensure_multiple_of": 2},
        {"do_resize": False, "do_pad": True, "size_divisor": 14},
    ],
    "Donut": [
        {"size": {"height": 64, "width": 48}},
        {"size": [48, 64], "do_align_long_axis": True, "resample": 0},
        {"size": _BOX, "do_align_long_axis": True, "do_pad": False},
        {"size": 48, "do_resize": False, "do_center_crop": True, "crop_size": 41},
    ],
    "RTDetr": [
        {"size": _BOX},
        {"size": _LIMITS, "do_pad": True, "do_normalize": True},
        {"size": {"max_height": 64, "max_width": 80}, "do_pad": True, "pad_size": square(80)},
    ],
    "Owlv2": [{"size": square(48)}, {"size": _BOX, "do_pad": False}, {"size": 301, "resample": 3}],
    "Mask2Former": [
        {"size": _LIMITS, "size_divisor": 8},
        {"size": 40, "max_size": 90, "size_divisor": 0},
        {"size": {"max_height": 50, "max_width": 60}, "pad_size": square(70)},
    ],
}
# fmt: on
