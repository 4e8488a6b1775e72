"""What is selected in a run, and the reads that serve its views."""
