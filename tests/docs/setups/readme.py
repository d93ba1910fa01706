# ruff: noqa: F821
any_loader = DataLoader(train, 64, shuffle=True)
