"""Make batches for fine-tuning Qwen2-VL on captions: `vision_language.py MODEL SHARDS.tar`."""

import sys

import numpy as np
from transformers import AutoTokenizer

from pixelmill import dataset as ds
from pixelmill import serialization

model, shards = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model)
preprocess = serialization.from_pretrained(model, overrides={"max_pixels": 512 * 512})

IMAGE, IGNORED = "<|image_pad|>", -100
PROMPT = "<|im_start|>user\n<|vision_start|>{}<|vision_end|>Describe it.<|im_end|>\n"
PROMPT += "<|im_start|>assistant\n"


def tokenize(grid: np.ndarray, caption: str) -> tuple[np.ndarray, ...]:
    """Return the model's text inputs. Only the caption counts in the loss."""
    prompt = tokenizer.encode(PROMPT.format(IMAGE * (grid.prod() // 4)))  # a token for 4 patches
    answer = tokenizer.encode(caption + "<|im_end|>")
    ids = np.array(prompt + answer)
    is_image = (ids == tokenizer.convert_tokens_to_ids(IMAGE)).astype(np.int64)
    return ids, np.ones_like(ids), is_image, np.array([IGNORED] * len(prompt) + answer)


TEXT = ["input_ids", "attention_mask", "mm_token_type_ids", "labels"]
data = (
    ds.Tar(shards)
    .shuffle()
    .map(preprocess)
    .map(tokenize, ["image_grid_thw", "text"], TEXT)
    .select("pixel_values", "image_grid_thw", *TEXT)
    .batch(4, collate="pad", fill={"input_ids": tokenizer.pad_token_id, "labels": IGNORED})
)

for batch in ds.Loader(data, output="torch"):  # ready for model(**batch).loss
    print({name: tuple(value.shape) for name, value in batch.items()})
