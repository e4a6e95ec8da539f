"""The rivals that a sweep is compared with, behind one interface."""
