"""For `ray job submit -- python jobs/train_teacher.py`. It takes the options of `cwcf teacher`."""

import sys

from cwcf_ray.cli.main import main

if __name__ == "__main__":
    main(["teacher", *sys.argv[1:]])
