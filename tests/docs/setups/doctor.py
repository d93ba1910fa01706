# ruff: noqa: F821
stock_loader, fast_loader = DataLoader(val, 64), lb.TensorizedLoader(val, 64)
