record_path, loader, seed, times = "record.json", "stock", 0, [1.0, 1.1]
