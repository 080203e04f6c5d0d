# `make docs` builds the manual as a site. docs/index.md lists the pages in the same order.
site_name: pixelmill
site_description: Fast, exact image preprocessing for training and serving
site_dir: build/site
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/site_hooks.py]

theme:
  name: material
  font: false # the theme would fetch its fonts from another host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - In a notebook: notebook.md
      - Glossary: glossary.md
  - Read data:
      - Folders, arrays and your own datasets: sources.md
      - CSV and JSON tables: tables.md
      - Tar shards: tar.md
      - Hugging Face and Parquet: huggingface.md
      - Zip archives, buckets and web servers: storage.md
      - Streams: streams.md
      - COCO: coco.md
      - VOC, YOLO and mask folders: annotated-sources.md
      - Labelme: labelme.md
      - Decoding: decoding.md
      - Check a dataset: checking.md
  - Transform images:
      - Pipelines: pipelines.md
      - Boxes, masks and keypoints: annotations.md
      - YOLO training: yolo.md
      - Crops of objects: instances.md
      - Large images: large-images.md
      - Buckets, padding and schedules: shapes.md
      - Your own ops: own-ops.md
  - Train:
      - A training loop: training.md
      - Shuffle, mix and group: order.md
      - Bad files: bad-files.md
      - Caching: caching.md
      - Resuming: resuming.md
      - Several GPUs or machines: scaling.md
      - Tensors and devices: devices.md
      - Lightning, Trainer and Accelerate: trainers.md
      - torch's DataLoader: dataloader.md
  - Make it fast:
      - Tuning: tuning.md
      - Processes: processes.md
      - The crop index: crop-index.md
      - Measurements: performance.md
  - Move to pixelmill:
      - From torchvision: from-torchvision.md
      - From Albumentations: from-albumentations.md
      - From a pretrained model: from-pretrained.md
      - From MindSpore: from-mindspore.md
  - Serve:
      - Save and load: files.md
      - Map predictions back: predictions.md
      - ONNX: onnx.md
  - Reference:
      - Ops: ops.md
      - Stages: stages.md
      - Loader: loader.md
      - Sources in detail: source-details.md
      - Annotation file formats: annotation-formats.md
      - Pipelines in detail: pipelines-reference.md
      - Annotations in detail: annotations-reference.md
      - Decoding in detail: decoding-reference.md
      - The pipeline file format: file-format.md
      - torchvision in detail: torchvision-reference.md
      - Albumentations in detail: albumentations-reference.md
      - Pretrained models in detail: pretrained-reference.md
      - MindSpore in detail: mindspore-reference.md
      - ONNX in detail: onnx-reference.md
      - Limits: limits.md
      - The command: command.md
      - API: api.md
  - Develop:
      - Architecture: architecture.md
      - Kernels: kernels.md
