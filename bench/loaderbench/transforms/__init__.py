"""torchvision transforms, translated into stages that run on whole batches."""
