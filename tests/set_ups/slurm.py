"""Runs clusters/slurm.sbatch under a real Slurm of one node, which has only loopback.

It needs root, and Debian's iproute2 and slurm-wlm. From the repository's root:

    sudo .venv/bin/python -m tests.set_ups.slurm
"""

import os
import re
import secrets
import shlex

from cwcf_ray.api.sweep import open_sweep
from tests.cluster.support import QUICK_FLAGS, ROOT, run, wait_until, write_table
from tests.set_ups.namespaces import background, confine, shell

# On the loopback device. Slurm can't resolve names on a machine whose only address is 127.0.0.1.
ADDRESS = "10.77.0.1"
CONFIGURATION = """
ClusterName=test
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
MailProg=/bin/true
# Room for two jobs, whatever this machine has.
SlurmdParameters=config_overrides
NodeName=node CPUs=4 RealMemory=8192
PartitionName=all Nodes=node Default=YES
"""


def start_slurm(folder):
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} node\n")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    shell(f"""
        hostname node
        ip address add {ADDRESS}/32 dev lo
        mount --bind {folder}/hosts /etc/hosts
        cd {folder} && mkdir state spool && chmod 600 munge.key && chmod 711 .
    """)
    files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
    munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
    background(munged, folder / "munged.log")
    wait_until((folder / "munge.socket").exists, 30)
    for daemon in ("slurmctld", "slurmd"):
        background([daemon, "-D"], folder / f"{daemon}.log")
    wait_until(lambda: run(["sinfo", "--noheader", "--format=%T"]).stdout.strip() == "idle", 60)


def submit(folder, *flags, job="jobs/sweep_lambda.py"):
    """The file as it is, but for a smaller allocation."""
    smaller = "--nodes=1 --cpus-per-task=2 --mem=4G --gpus-per-node=0"
    return shell(
        f"cd {shlex.quote(str(ROOT))} && CWCF_JOB={job} sbatch --parsable {smaller} "
        f"--output={folder}/job-%j.log clusters/slurm.sbatch {shlex.join(map(str, flags))}"
    )


def state(job):
    return re.search(r"JobState=(\w+)", shell(f"scontrol show job {job}"))[1]


def finish(folder, job):
    wait_until(lambda: state(job) not in ("PENDING", "RUNNING", "COMPLETING"))
    log = (folder / f"job-{job}.log").read_text()
    assert state(job) == "COMPLETED", log
    return log


def main():
    folder = confine()
    start_slurm(folder)
    print(shell("sinfo --version"))
    flags = ["--data", write_table(folder / "table.csv"), *QUICK_FLAGS, "--lambdas", "0.05"]
    # With one shard on a lone node, a sweep doesn't print how many CPUs its Ray has room for.
    flags += ["--shards", "2"]
    jobs = {name: submit(folder, *flags, "--out", folder / name) for name in ("first", "second")}
    wait_until(lambda: shell("pgrep --count --exact raylet || true") == "2", 120)
    for name, job in jobs.items():
        assert "The cluster has room for 2 at once." in finish(folder, job)
        (row,) = (row for row in open_sweep(folder / name).rows if row["lambda"] == 0.05)
        assert (row["test_accuracy"], row["test_cost"]) == (1, 1)
    print("Two sweeps shared the node, and each learned the best policy.")

    check = submit(folder, "--out", folder / "third", job="jobs/check_cluster.py")
    assert "Every check passed." in finish(folder, check)
    print("jobs/check_cluster.py passed.")

    wait_until(lambda: run(["pgrep", "raylet|gcs_server"]).returncode, 60)
    assert not list(folder.glob(".cwcf-ray.*"))
    print("No job left its Ray or its token behind.")


if __name__ == "__main__":
    main()
