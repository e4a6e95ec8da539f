"""EPI and API: calling a costly policy only on the steps that need it."""
