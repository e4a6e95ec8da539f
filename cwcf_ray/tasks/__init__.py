"""What is predicted. Each task is a folder with the same files, and `task.py` leads to them all."""
