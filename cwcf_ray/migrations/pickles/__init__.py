"""Pickles that earlier releases made of their public objects."""
