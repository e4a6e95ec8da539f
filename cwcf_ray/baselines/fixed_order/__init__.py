"""Baselines that buy features in one order for every row: the fixed subset and the waterfall."""
