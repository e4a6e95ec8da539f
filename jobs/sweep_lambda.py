"""For `ray job submit -- python jobs/sweep_lambda.py`. It takes the options of `cwcf sweep`."""

import sys

from cwcf_ray.cli.main import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
