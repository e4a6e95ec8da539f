"""Running a list of trials on Ray Tune."""
