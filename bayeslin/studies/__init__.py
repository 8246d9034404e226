"""Questions that take many fits: paths, learning curves and calibration."""
