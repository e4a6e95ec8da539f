#!/usr/bin/env bash
# One sweep on a Slurm allocation. Never run under a real Slurm by the project.
# Install into .venv with constraints.txt, which pins the versions. Then, from the repository's root:
#   sbatch clusters/slurm.sbatch --data forest --gpus 1 --out /SHARED/runs/forest
# Results go to --out, which every node must mount. A requeued job resumes there.
#SBATCH --job-name=cwcf
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=1
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail
export PATH="$PWD/.venv/bin:$PATH"

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Jobs that share a node must not share a port. Ray's workers use those below 20000.
port=$((20000 + SLURM_JOB_ID % 10000))
address="${nodes[0]}:$port"

# Every node needs this job's token. Ray asks cloud metadata addresses what it runs on, unless its
# home has ray_bootstrap_config.yaml; so it gets a home of its own, inside the shared one.
ray_home=$(mktemp -d "$HOME/.cwcf-ray.XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$ray_home"' EXIT
echo '{}' >"$ray_home/ray_bootstrap_config.yaml"
python -c 'import secrets; print(secrets.token_hex(32))' >"$ray_home/token"
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH="$ray_home/token"
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

start_ray() {
  # Ray would count the node's CPUs, not the job's.
  CWCF_USER_HOME="$HOME" HOME="$ray_home" \
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
    ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}

wait_for_nodes() {
  # The sweep plans for the nodes that it finds, so all must have joined.
  timeout 300 python - "$address" "$1" <<'PYTHON'
import sys, time, ray
from cwcf_ray.cluster.local_ray import ray_session
from cwcf_ray.core.errors import CwcfError

while True:
    try:
        with ray_session(sys.argv[1]):
            while len(ray.nodes()) < int(sys.argv[2]):
                time.sleep(1)
        break
    except CwcfError:
        time.sleep(1)
PYTHON
}

start_ray "${nodes[0]}" --head --port="$port" --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$address"
done
wait_for_nodes "${#nodes[@]}"

python jobs/sweep_lambda.py --address "$address" "$@"
