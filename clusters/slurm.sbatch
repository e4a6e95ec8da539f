#!/usr/bin/env bash
# One sweep on a Slurm allocation. The project has run it within one machine, without a GPU.
# Install into .venv with constraints.txt, which pins the versions. Then, from the repository's root:
#   sbatch clusters/slurm.sbatch --data forest --gpus 1 --out /SHARED/runs/forest
# Results go to --out, which every node must mount. A requeued job resumes there.
# CWCF_JOB names another job, as in:
#   CWCF_JOB=jobs/check_cluster.py sbatch clusters/slurm.sbatch --out /SHARED/runs
#SBATCH --job-name=cwcf
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gpus-per-node=1
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail
export PATH="$PWD/.venv/bin:$PATH"

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
# Jobs that share a node must not share a port. The head's two follow from the job's number,
# and lie below those that Linux hands out. For the rest, 0 takes a free one.
port=$((20000 + SLURM_JOB_ID % 5000 * 2))
export AUTOSCALER_METRIC_PORT=0 DASHBOARD_METRIC_PORT=0
free_ports=(--min-worker-port=0 --max-worker-port=0 --dashboard-agent-listen-port=0)
address="${nodes[0]}:$port"

# Every node needs this job's token. Ray asks cloud metadata addresses what it runs on, unless its
# home has ray_bootstrap_config.yaml; so it gets a home of its own, inside the shared one.
ray_home=$(mktemp -d "$HOME/.cwcf-ray.XXXXXX")
end_ray() {
  echo "Ending Ray, which srun reports as an error."
  jobs -p | xargs kill 2>/dev/null || true
  wait
  rm -rf "$ray_home"
}
trap end_ray EXIT
echo '{}' >"$ray_home/ray_bootstrap_config.yaml"
python -c 'import secrets; print(secrets.token_hex(32))' >"$ray_home/token"
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH="$ray_home/token"
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled

# Ray's usual /tmp/ray may be another user's, and Slurm's TMPDIR too long a path for a socket.
export RAY_TMPDIR="${RAY_TMPDIR:-/tmp/cwcf-$UID}"

# Ray would measure the node's CPUs and memory, not the job's.
size=(--num-cpus="$SLURM_CPUS_PER_TASK")
if ((${SLURM_MEM_PER_NODE:-0})); then
  size+=(--object-store-memory=$((SLURM_MEM_PER_NODE * 2 ** 20 * 3 / 10)))
fi

start_ray() {
  CWCF_USER_HOME="$HOME" HOME="$ray_home" \
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$1" \
    ray start --block "${size[@]}" "${free_ports[@]}" "${@:2}" &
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

start_ray "${nodes[0]}" --head --port="$port" --ray-client-server-port=$((port + 1)) \
  --include-dashboard=false
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$address"
done
wait_for_nodes "${#nodes[@]}"

python "${CWCF_JOB:-jobs/sweep_lambda.py}" --address "$address" "$@"
