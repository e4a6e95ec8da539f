"""For `ray job submit -- python jobs/check_cluster.py`. It takes the options of `cwcf check`."""

import sys

from cwcf_ray.cli.main import main

if __name__ == "__main__":
    main(["check", *sys.argv[1:]])
