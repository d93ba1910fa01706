# ruff: noqa: F821
from accelerate import Accelerator
from transformers import ResNetConfig, ResNetForImageClassification, TrainingArguments

from tests.loading.frameworks.scenes import fresh_state

cleanup.enter_context(fresh_state())
classifier = ResNetForImageClassification(ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=10))
args = TrainingArguments("trainer", use_cpu=True, max_steps=2, report_to="none")
accelerator = Accelerator(cpu=True)  # only now: TrainingArguments resets its state
