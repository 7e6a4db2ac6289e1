"""What the records show, gathered per cell, workload, attempt and series."""
