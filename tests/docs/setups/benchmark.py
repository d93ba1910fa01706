record_path = "record.json"
loader = "stock"
seed = 0
times = [1.0, 1.1]
ranks = 1
device = "cpu"
