from tests.graphs.planetoid_files import write_planetoid

write_planetoid("planetoid", "cora")
