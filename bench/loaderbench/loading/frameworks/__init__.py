"""What training libraries need of the loader beyond the interface of DataLoader."""
