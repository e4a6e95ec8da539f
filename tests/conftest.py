import signal

import pytest

# Run in the background, the tests and their children would inherit an ignored Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="module")
def ray_cluster():
    """A private Ray with two CPUs, started as the product starts it. `ray_session` joins it."""
    from cwcf_ray.cluster.local_ray import private_ray

    with private_ray(num_cpus=2, num_gpus=0) as context:
        yield context
