"""For `ray job submit -- python jobs/train_gate.py`. It takes the options of `cwcf gate`."""

import sys

from cwcf_ray.cli.main import main

if __name__ == "__main__":
    main(["gate", *sys.argv[1:]])
