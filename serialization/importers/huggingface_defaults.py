"""The Hugging Face processors that can be imported, and the settings that each has by default."""

from typing import Any

NAME_KEYS = ("image_processor_type", "feature_extractor_type")

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_OPENAI = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
_CROPPED = {"do_center_crop": True, "default_to_square": False}
_CLIP = {**_CROPPED, **_OPENAI, "resample": 3, "do_convert_rgb": True}
_DETR = {**_IMAGENET, "size": {"shortest_edge": 800, "longest_edge": 1333}, "do_pad": True}
_RGB = {"do_convert_rgb": True}
_IDEFICS = {
    **_RGB,
    "size": {"longest_edge": 1456},
    "resample": 1,
    "do_pad": True,
    "do_image_splitting": True,
    "max_image_size": {"longest_edge": 364},
    "return_row_col_info": False,
}

# What a key that the file leaves out stands for, unless the processor's own row says otherwise.
DEFAULTS: dict[str, Any] = {
    "do_convert_rgb": False,
    "do_resize": True,
    "size": 224,
    "default_to_square": True,
    "resample": 2,
    "do_center_crop": False,
    "crop_size": 224,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.5] * 3,
    "image_std": [0.5] * 3,
    "do_pad": False,
    "pad_size": None,
    "do_reduce_labels": False,
}
PROCESSORS: dict[str, dict[str, Any]] = {
    "Beit": {"resample": 3},
    "Bit": _CLIP,
    "Blip": {**_OPENAI, "size": 384, "resample": 3, "do_convert_rgb": True},
    "CLIP": {**_CLIP, "use_square_size": False},
    "ConvNext": {"size": 384, "default_to_square": False, "resample": 3, "crop_pct": 224 / 256},
    "DeiT": {"size": 256, "resample": 3, "do_center_crop": True},
    "Detr": {**_DETR, "default_to_square": False, "max_size": 1333},
    "MobileNetV1": {**_CROPPED, "size": 256},
    "MobileNetV2": {**_CROPPED, "size": 256},
    "Segformer": {**_IMAGENET, "size": 512},
    "Siglip": {
        "size": [224, 224],
        "default_to_square": False,
        "resample": 3,
        "do_convert_rgb": True,
    },
    "ViT": {},
    "DINOv3ViT": _IMAGENET,
    "Donut": {
        "size": {"height": 2560, "width": 1920},
        "do_pad": True,
        "do_thumbnail": True,
        "do_align_long_axis": False,
    },
    "DPT": {
        "size": 384,
        "resample": 3,
        "keep_aspect_ratio": False,
        "ensure_multiple_of": 1,
        "size_divisor": None,
    },
    "Gemma3": {
        **_RGB,
        "do_pan_and_scan": False,
        "pan_and_scan_min_crop_size": None,
        "pan_and_scan_max_num_crops": None,
        "pan_and_scan_min_ratio_to_activate": None,
    },
    "GotOcr2": {
        **_OPENAI,
        **_RGB,
        "size": 384,
        "resample": 3,
        "crop_to_patches": False,
        "min_patches": 1,
        "max_patches": 12,
    },
    "Idefics3": _IDEFICS,
    "Llava": _CLIP,
    "LlavaNext": {
        **_CLIP,
        "do_pad": True,
        "image_grid_pinpoints": [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]],
    },
    "LlavaOnevision": {
        **_CLIP,
        "size": [384, 384],
        "do_center_crop": False,
        "crop_size": None,
        "do_pad": True,
        "image_grid_pinpoints": [[384 * y, 384 * x] for y in range(1, 7) for x in range(1, 7)],
    },
    "Mask2Former": {
        **_IMAGENET,
        "size": 800,
        "max_size": 1333,
        "default_to_square": False,
        "size_divisor": 32,
        "ignore_index": None,
    },
    "Owlv2": {**_OPENAI, **_RGB, "size": 960, "do_pad": True},
    "Qwen2VL": {
        **_OPENAI,
        **_RGB,
        "size": None,
        "resample": 3,
        "min_pixels": None,
        "max_pixels": None,
        "patch_size": 14,
        "temporal_patch_size": 2,
        "merge_size": 2,
    },
    "RTDetr": {**_IMAGENET, "size": [640, 640], "default_to_square": False, "do_normalize": False},
    "Sam": {**_IMAGENET, **_RGB, "size": {"longest_edge": 1024}, "do_pad": True, "pad_size": 1024},
    "Siglip2": {"patch_size": 16, "max_num_patches": 256},
    "SmolVLM": _IDEFICS,
}

MODEL_TYPES = {
    "Beit": "beit data2vec-vision",
    "Bit": "bit dinov2 focalnet hiera pixio",
    "Blip": "blip blip-2 instructblip",
    "CLIP": "clip aimv2 altclip florence2 git groupvit kosmos-2 metaclip_2 mlcd vipllava xclip",
    "ConvNext": "convnext convnextv2 cvt regnet resnet",
    "DeiT": "deit",
    "Detr": "detr table-transformer",
    "MobileNetV1": "mobilenet_v1",
    "MobileNetV2": "mobilenet_v2",
    "Segformer": "segformer upernet",
    "Siglip": "siglip colpali gemma3n paligemma",
    "ViT": "vit vit_mae vit_msn clipseg dinat ijepa swiftformer swin swinv2 trocr",
    "DINOv3ViT": "dinov3_vit",
    "Donut": "donut-swin",
    "DPT": "dpt depth_anything",
    "Gemma3": "gemma3 shieldgemma2 t5gemma2",
    "GotOcr2": "got_ocr2 internvl aya_vision",
    "Idefics3": "idefics3",
    "Llava": "llava",
    "LlavaNext": "llava_next",
    "LlavaOnevision": "llava_onevision",
    "Mask2Former": "mask2former",
    "Owlv2": "owlv2",
    "Qwen2VL": "qwen2_vl qwen2_5_vl qwen2_5_omni qwen3_vl qwen3_omni_moe qwen3_5 qwen3_5_moe "
    "qwen4 qwen4_moe colqwen2",
    "RTDetr": "rt_detr deimv2",
    "Sam": "sam sam_hq",
    "Siglip2": "siglip2",
    "SmolVLM": "smolvlm",
}
NOT_PIXELS = (
    *NAME_KEYS,
    "_processor_class",
    "_valid_processor_keys",
    "device",
    "disable_grouping",
    "do_convert_annotations",
    "format",
    "image_seq_length",
    "masks_path",
    "processor_class",
    "return_segmentation_masks",
    "return_tensors",
    "transformers_version",
    "video_sampling",
)
