"""Class-wise cross-validation, gating network training, and calibration."""
