"""Measures the suite by planting faults in the code that it checks."""
