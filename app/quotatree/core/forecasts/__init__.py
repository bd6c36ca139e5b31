"""What a workload will ask for, and whether that will fit."""
