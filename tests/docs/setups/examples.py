# ruff: noqa: F821
from pathlib import Path

from loaderbench.models.imagenet import build_photo_model

Path("runs/checkpoints/...").mkdir(parents=True)
torch.save({"parts": {"model": build_photo_model("resnet18", 10).state_dict()}}, "runs/checkpoints/.../final.pt")
