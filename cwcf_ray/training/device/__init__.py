"""The torch parts that both recipes use, on a CPU or a GPU."""
