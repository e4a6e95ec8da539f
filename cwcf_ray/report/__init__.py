"""Tables, plots and pages, for sweeps and gates alike."""
