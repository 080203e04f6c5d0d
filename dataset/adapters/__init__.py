"""Datasets for torch, Hugging Face's trainers and Ray."""
