"""What a label is: targets, scores, calibration and unknown photos."""
